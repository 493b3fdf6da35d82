//! Random conditions stop at the first lane for which GDB itself finds them true.

use crate::gdb::{Gdb, Program};
use crate::with_each_gdb;

const INTEGERS: &str =
    "i threadIdx.x extra[threadIdx.x] scale.count counter 3 17 5u -9L (char)(i*9) (int)own[1]";
const FLOATS: &str =
    "own[0] own[i%4] in[i] *tile tile[63-i] scale.factor table[1] 2.5 0.1f 1e1 (float)i -own[2]";

fn expression(random: &mut fastrand::Rng, depth: u32, leaves: &str) -> String {
    let mut pick =
        |words: &str| random.choice(words.split(' ').collect::<Vec<_>>()).unwrap().to_owned();
    let operator = pick(if leaves == INTEGERS { "+ - * & | ^" } else { "+ - *" });
    let leaf = pick(leaves);
    match random.u32(..depth + 1) {
        0 => leaf,
        1 => format!("{leaf} {operator} ({})", expression(random, depth - 1, INTEGERS)),
        _ => format!("({}) / 4 {operator} {leaf}", expression(random, depth - 1, leaves)),
    }
}

fn condition(random: &mut fastrand::Rng) -> String {
    let [first, second] = [(); 2].map(|()| {
        let [left, right] = [(); 2].map(|()| {
            let leaves = if random.bool() { INTEGERS } else { FLOATS };
            expression(random, 3, leaves)
        });
        format!("({left}) {} ({right})", ["<", "<=", ">", ">=", "=="][random.usize(..5)])
    });
    format!("{first} {}({second})", ["&& ", "&& !", "|| "][random.usize(..3)])
}

with_each_gdb! {
fn random_conditions_agree_with_gdb(which) {
    let (tour, mut random) = (Program::debug("tour.cu"), fastrand::Rng::with_seed(11));
    let mut gdb = Gdb::debug(which, &[], &tour.path, &[]);
    gdb.go_to(&tour.at("branch"), "");
    gdb.run(&format!("break {}", tour.at("joined")));
    let mut later_lanes = 0;
    for _ in 0..40 {
        let condition = condition(&mut random);
        let values = gdb.run(&format!("lane-print (int)({condition})"));
        let first = values.lines().find(|it| it.ends_with(": 1")).and_then(|it| it.split([' ', '-', ':']).nth(1));
        later_lanes += u32::from(first.is_some_and(|it| it != "0"));
        gdb.run(&format!("tbreak {}", tour.at("call")));
        gdb.run("reverse-continue");
        gdb.run(&format!("tbreak {} if {condition}", tour.at("branch")));
        match first {
            Some(lane) => gdb.expect("continue", &["// branch", &format!("lane {lane} of wave 0")]),
            None => gdb.expect("continue", &["// joined"]),
        };
        gdb.run("delete");
        gdb.run("lane 0");
        if first.is_none() {
            gdb.run(&format!("tbreak {}", tour.at("branch")));
            gdb.run("reverse-continue");
        }
        gdb.run(&format!("break {}", tour.at("joined")));
    }
    assert!(later_lanes >= 5, "{later_lanes}");
}}
