//! A process's place in a parallel job, as its launcher tells it.

/// The variables for the rank and for the job's size, of Open MPI, MPICH and its kin, torchrun and
/// Slurm. Slurm is last, since the others run inside its steps.
const LAUNCHERS: [[&str; 2]; 4] = [
    ["OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"],
    ["PMI_RANK", "PMI_SIZE"],
    ["RANK", "WORLD_SIZE"],
    ["SLURM_PROCID", "SLURM_STEP_NUM_TASKS"],
];

/// None unless this process is one of several.
pub fn own_rank() -> Option<u32> {
    let number = |name| std::env::var(name).ok()?.parse::<u32>().ok();
    LAUNCHERS.iter().find_map(|[rank, size]| number(rank).filter(|_| number(size) > Some(1)))
}
