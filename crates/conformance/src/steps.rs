//! Steps that forms use as `%name(arguments)`, each of which stands for several instructions.

/// `#n` is an argument. `#*` is all but the first.
const STEPS: [(&str, &str); 7] = [
    ("wait", "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0"),
    // Starts a map of the wave's %tile: the element's code and bytes, the box's width, and its step down.
    (
        "box",
        ".reg .pred %first, %over; .reg .b32 %bytes; .reg .b64 %box, %map;
        mov.u32 %group, %laneid; setp.eq.u32 %first, %group, 0; mad.wide.s32 %box, %group, -128, %shared;
        add.u64 %map, %box, 2048; mad.wide.u32 %word, %group, 4, %map; st.shared.b32 [%word], 0; bar.warp.sync -1;
        @%first tensormap.replace.tile.global_address.shared::cta.b1024.b64 [%map], %tile;
        @%first tensormap.replace.tile.global_stride.shared::cta.b1024.b64 [%map], 0, 256;
        %set(rank, 1); %set(elemtype, #0); %set(global_dim, 0, 256/#1); %set(global_dim, 1, 15);
        %set(box_dim, 0, #2); %set(box_dim, 1, 8); %set(element_stride, 0, 1); %set(element_stride, 1, #3);
        mov.u32 %bytes, #1*#2*(7/#3+1)",
    ),
    // The result is the first KiB of shared memory, which was marked before.
    (
        "load",
        "mov.u32 %group, %laneid; mad.wide.u32 %shared, %group, 32, %box; mov.b64 %word, 0x5555;
        st.shared.v2.b64 [%shared], {%word, %word}; st.shared.v2.b64 [%shared+16], {%word, %word};
        @%first mbarrier.init.shared.b64 [%map+128], 1; %file();
        @%first mbarrier.arrive.expect_tx.shared.b64 _, [%map+128], %bytes;
        @%first cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%box], [%map_copy, {#0, #1}], [%map+128];
        mov.u32 %bytes, 0; again: mbarrier.test_wait.parity.shared.b64 %over, [%map+128], 0; add.u32 %bytes, %bytes, 1;
        setp.lt.and.u32 %over, %bytes, 100000, !%over; @%over bra again; %mix(shared, %shared, 32)",
    ),
    // Copies from shared memory that holds the first input. The result is the tensor.
    (
        "store",
        "mov.u32 %group, %laneid; mad.wide.u32 %shared, %group, 32, %box;
        ld.global.v2.b64 {%word, %result}, [%global+48]; st.shared.v2.b64 [%shared], {%word, %result};
        ld.global.v2.b64 {%word, %result}, [%global+96]; st.shared.v2.b64 [%shared+16], {%word, %result}; %file();
        @%first #0.bulk.tensor.2d.global.shared::cta#1.bulk_group [%map_copy, {#2, #3}], [%box];
        cp.async.bulk.commit_group; cp.async.bulk.wait_group 0; bar.sync 0;
        mov.b64 %result, 0; min.u32 %group, %group, 29; mad.wide.u32 %global, %group, 128, %tile; %mix(global, %global, 128)",
    ),
    (
        "file",
        ".reg .b64 %map_copy; add.u64 %map_copy, %tile, 3840; fence.proxy.async; bar.sync 0;
        tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned [%map_copy], [%map], 128;
        fence.proxy.tensormap::generic.acquire.gpu [%map_copy], 128; bar.sync 0",
    ),
    ("set", "@%first tensormap.replace.tile.#0.shared::cta.b1024.b32 [%map], #*"),
    (
        "mix",
        "mov.u32 %bytes, 0; more: ld.volatile.#0.b64 %word, [#1]; mad.lo.u64 %result, %result, 0x100000003, %word;
        add.u64 #1, #1, 8; add.u32 %bytes, %bytes, 8; setp.lt.u32 %over, %bytes, #2; @%over bra more",
    ),
];

pub fn expand(form: &str) -> String {
    STEPS.iter().fold(form.to_owned(), |mut text, (name, template)| {
        while let Some((before, rest)) = text.split_once(&format!("%{name}(")) {
            let (arguments, after) = rest.split_once(')').expect("each `(` has its `)`");
            let template = template
                .replace('\n', "")
                .replace("#*", arguments.split_once(',').map_or("", |it| it.1));
            let filled = arguments
                .split(',')
                .enumerate()
                .fold(template, |text, (index, it)| text.replace(&format!("#{index}"), it.trim()));
            text = format!("{before}{filled}{after}");
        }
        text
    })
}
