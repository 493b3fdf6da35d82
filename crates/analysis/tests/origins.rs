//! The origin of the last store's address, in small kernels.

use wavescope_analysis::{Cfg, Liveness, Origin, Origins};
use wavescope_ir::Op;

fn origin(body: &str) -> String {
    let text = format!(
        ".version 8.0 .target sm_80 .address_size 64 .entry k(.param .u64 a, .param .u64 b) {{ .shared .b8 tile[64]; \
         .reg .pred %p; .reg .b32 %i; .reg .b64 %a, %b, %x, %y, %z; ld.param.u64 %a, [a]; ld.param.u64 %b, [b]; \
         mov.u32 %i, %tid.x; setp.eq.u32 %p, %i, 0; {body} ret; }}"
    );
    let module = wavescope_ptx::parse(&text).unwrap();
    let function = &module.functions[0];
    let cfg = Cfg::new(&function.body);
    let origins = Origins::new(&module, function, &cfg, &Liveness::new(function, &cfg));
    let store = function.body.iter().rfind(|it| matches!(it.op, Op::Store(_))).unwrap();
    let name = |id: wavescope_ir::RegisterId| function.registers[id.index()].name.clone().unwrap();
    match origins.of(store.inputs[0]) {
        Origin::Unknown => "unknown".into(),
        Origin::Variable { id, .. } | Origin::Parameter { id, .. } => {
            module.variable(id).name.clone()
        }
        Origin::Value(register) => format!("value of {}", name(register)),
        Origin::Carried(register) => format!("carried by {}", name(register)),
    }
}

#[test]
fn offsets_keep_an_origin() {
    assert_eq!(origin("mad.wide.u32 %x, %i, 4, %a; and.b64 %y, %x, -16; st.u8 [%y], 0;"), "a");
    assert_eq!(origin("mov.u64 %x, tile; add.u64 %y, %b, %x; st.shared.u8 [%y], 0;"), "tile");
    assert_eq!(origin("mov.u64 %x, %b; L: st.u8 [%x], 0; add.u64 %x, %x, 1; @%p bra L;"), "b");
    assert_eq!(origin("ld.u64 %x, [%a]; add.u64 %y, %x, 8; st.u8 [%y], 0;"), "value of %x");
}

#[test]
fn an_origin_that_varies_is_carried() {
    assert_eq!(origin("selp.u64 %x, %a, %b, %p; st.u8 [%x], 0;"), "carried by %x");
    assert_eq!(origin("add.u64 %x, %a, %b; st.u8 [%x], 0;"), "carried by %x");
    let from_the_round_before =
        "L: ld.u64 %x, [%a]; @%p st.u8 [%y], 0; add.u64 %y, %x, 8; @%p bra L;";
    assert_eq!(origin(from_the_round_before), "carried by %y");
}

#[test]
fn a_difference_of_pointers_can_lead_anywhere() {
    assert_eq!(
        origin("cvta.to.global.u64 %x, %a; sub.u64 %y, %b, %a; add.u64 %z, %x, %y; st.u8 [%z], 0;"),
        "unknown"
    );
}
