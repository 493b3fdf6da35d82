//! Writes seeded random programs, on top of tests/programs/random.h.

use fastrand::Rng;

const FUNCTIONS: usize = 4;
const TYPES: [&str; 8] = ["u32", "u32", "int", "u64", "int64_t", "uint16_t", "int16_t", "uint8_t"];

/// Each `#` stands for an expression. LLVM 19 miscompiles an unsigned division of sign-extended values,
/// and a 64-bit product of 24-bit ones.
const EXPRESSIONS: [&str; 50] = [
    "(# + #)",
    "(# - #)",
    "(# * #)",
    "(# & #)",
    "(# | #)",
    "(# ^ #)",
    "~#",
    "(# < #)",
    "(# == #)",
    "(# >= # ? # : #)",
    "((u64)# << (# & 63))",
    "((u32)# >> (# & 31))",
    "((int64_t)# >> (# & 63))",
    "((int)# >> 7)",
    "((u32)# << 5 | (u32)# >> 27)",
    "((u32)# / ((u32)# | 1))",
    "((u64)# / 2 % ((u64)# / 2 | 1))",
    "((int)# / 7)",
    "((int16_t)# % ((uint8_t)# + 1))",
    "(int8_t)#",
    "(uint16_t)#",
    "((u32)# >> 9 & 0x3ff)",
    "(((u32)# & 0xffffff) * (uint8_t)#)",
    "((u64)(u32)# * (u32)# >> 32)",
    "ones(#)",
    "leading_zeros((u32)# | 1)",
    "trailing_zeros(# | 1ull << 50)",
    "swapped(#)",
    "reversed(#)",
    "std::min<int>(#, #)",
    "std::max<u64>(#, #)",
    "c.in[(u32)# % WORDS]",
    "((const uint8_t *)c.in)[(u32)# % 200]",
    "local[(u32)# % 6]",
    "big[(u32)# % 40]",
    "(# > 9 && # != 3)",
    "(# % 3 == 0 || # % 5 == 0)",
    "bits(real<float>(#) * real<float>(#) - real<float>(#))",
    "bits(real<float>(#) / real<float>(#))",
    "bits(real<double>(#) / real<double>(#))",
    "bits(sqrt(fabs(real<double>(#))))",
    "bits(ldexpf(real<float>(#), (int)((u32)# % 300) - 170))",
    "split(ldexp(real<double>(#), -(int)((u32)# % 1060)))",
    "(int)fminf(real<float>(#), -floorf(real<float>(#)))",
    "bits((float)(Half)((Half)real<float>(#) * (Half)real<float>(#)))",
    "voted(# & 1)",
    "shuffled(#)",
    "descend(#, (u32)# % 4)",
    "apply(# & 1 ? twice : square, #)",
    "bits((double)(u64)#)",
];

/// Each `@` stands for a variable, and each `$` for statements.
const STATEMENTS: [&str; 20] = [
    "@ = #;",
    "@ += #;",
    "@ ^= #;",
    "@ = #;",
    "local[(u32)# % 6] = #;",
    "big[(u32)# % 40] += #;",
    "c.own[(u32)# % 4] += #;",
    "count(c.total, #);",
    "count(c.total, c.group + 1);",
    "if (# & 1) { $ }",
    "if (# & 2) { $ } else { $ }",
    "if (c.group & 1) { $ } else { $ }",
    "for (u32 i = 0, n = (u32)# % 4; i < n; i++) { $ if (# % 4 == 0) break; $ }",
    "for (u32 i = 0; i <= c.group; i++) { if (# % 3 == 0) continue; $ @ += i; }",
    "for (const u32 *p = c.in + (u32)# % 8; p < c.in + 9; p += 3) { @ += *p; $ }",
    "switch ((u32)# % 5) { case 0: { $ } case 1: { $ } break; case 3: { $ } break; default: { $ } }",
    "if (# % 7 == 0) return #;",
    "{ Large a, b; for (int i = 0; i < 20; i++) a.words[i] = i ^ @, b.words[i] = i + @; u32 at = #; at = fold(a, b, at, local + 1); @ += at; }",
    "{ u32 x = #, y = #; @ += many(SPREAD(x), SPREAD(y), SPREAD(x * 3), SPREAD(y * 5), SPREAD(x * y)); }",
    "{ u32 left = (u32)# % 3; do { $ } while (left--); }",
];

/// What a whole block does together. The host cannot follow these, so only a GPU can judge them.
const TOGETHER: [&str; 12] = [
    "@ += exchanged<u32>(#, #);",
    "@ ^= exchanged<uint8_t>(#, #);",
    "@ = exchanged<u64>(#, c.thread + c.group);",
    "@ += tallied(#, #);",
    "@ += __shfl_sync(~0u, (u64)#, (u32)# % 32);",
    "@ ^= __shfl_xor_sync(~0u, (u32)#, 1 + c.group, 16);",
    "for (u32 step = 1; step < 32; step *= 2) @ += __shfl_up_sync(~0u, (u32)#, step);",
    "@ += __ballot_sync(~0u, # & 1) + __match_any_sync(~0u, (u32)# % 3);",
    "@ += __reduce_max_sync(~0u, (int)#);",
    "@ += __syncthreads_count(# & 4);",
    "for (u32 round = 0; round <= c.group; round++) { [&]() -> u64 { $ return 0; }(); @ += exchanged<u32>(#, #); }",
    "{ bool is_in = # & 1; u32 in = __ballot_sync(~0u, is_in), own = #; if (is_in) @ += __reduce_add_sync(in, own); }",
];

#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    /// Each function has just one of the expressions.
    Simple,
    /// Each thread works alone.
    Alone,
    Together,
}

fn expand(template: &str, depth: u32, random: &mut Rng) -> String {
    let mut text = String::new();
    for character in template.chars() {
        text += &match character {
            '@' => format!("v{}", random.usize(..TYPES.len())),
            '#' => expression(2, random),
            '$' => statements(depth, random),
            _ => character.into(),
        };
    }
    text
}

fn expression(depth: u32, random: &mut Rng) -> String {
    match random.u32(..if depth == 0 { 6 } else { 14 }) {
        0 => "c.group".into(),
        1 => format!("{}u", random.u32(..) >> random.u32(..32)),
        2..6 => expand("@", 0, random),
        _ => {
            let mut pieces = EXPRESSIONS[random.usize(..EXPRESSIONS.len())].split('#');
            let first = pieces.next().unwrap().to_owned();
            pieces.fold(first, |text, piece| {
                format!("{text}({}){piece}", expression(depth - 1, random))
            })
        }
    }
}

fn statements(depth: u32, random: &mut Rng) -> String {
    let choices: Vec<_> = STATEMENTS.iter().filter(|it| depth > 0 || !it.contains('$')).collect();
    let mut statement =
        |_| expand(choices[random.usize(..choices.len())], depth.saturating_sub(1), random) + "\n";
    (0..1 + depth).map(&mut statement).collect()
}

/// Threads work alone, where they may return early, and then together.
fn section(random: &mut Rng) -> String {
    let alone = expand("@ += [&]() -> u64 { $ return 0; }();\n", 2, random);
    alone + &expand(TOGETHER[random.usize(..TOGETHER.len())], 1, random) + "\n"
}

pub fn program(seed: u64, style: Style) -> String {
    let (mut random, mut text, mut calls) =
        (Rng::with_seed(seed), "#include \"random.h\"\n".to_owned(), String::new());
    let count = if style == Style::Simple { EXPRESSIONS.len() } else { FUNCTIONS };
    for (index, own) in EXPRESSIONS.iter().enumerate().take(count) {
        text += &format!(
            "DEVICE u64 f{index}(Context c) {{\nu32 local[6] = {{1, 2, 3}}, big[40] = {{}};\n"
        );
        for (at, ty) in TYPES.iter().enumerate() {
            let source = if random.u32(..4) == 0 { "c.group" } else { "c.thread" };
            text +=
                &format!("{ty} v{at} = c.in[({source} + {at}) % WORDS] * {}ull;\n", random.u64(..));
        }
        text += &match style {
            Style::Simple => expand(&format!("v3 = {};\n", own.replace('#', "@")), 0, &mut random),
            Style::Alone => statements(3, &mut random),
            Style::Together => (0..3).map(|_| section(&mut random)).collect(),
        };
        text += "return v0 + 3 * v1 + 5 * v2 + 7 * v3 + 9 * v4 + 11 * v5 + 13 * v6 + 15 * v7 + local[v0 % 6] + big[v1 % 40];\n}\n";
        calls += &format!(" + run<f{index}>(\"f{index}\")");
    }
    text + &format!("int main() {{ return 0{calls} != 0; }}\n")
}
