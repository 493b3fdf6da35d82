//! Runs PTX on the engine, with a small host of its own.

mod host;
mod launches;
mod lowering;
mod oracle;
mod races;

/// How many random programs to try. `PROGRAMS` asks for a longer run.
fn programs(usually: u64) -> u64 {
    std::env::var("PROGRAMS").map_or(usually, |count| count.parse().unwrap())
}
