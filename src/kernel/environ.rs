//! `/proc/PID/environ`: the variables that a process was started with. They can hold keys, so each
//! function here takes only named variables, and only a harmless part of each.

use super::cmdline::{arguments, base_name};
use crate::snapshot::process::World;
use crate::text::bytes::number;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

/// Jupyter gives each kernel the path of its notebook in this.
pub const NOTEBOOK: &str = "JPY_SESSION_NAME";
/// As torchrun, accelerate and DeepSpeed set it.
pub const RANK: &str = "RANK";

/// From the innermost launcher to the outermost.
const GLOBAL_RANKS: [&str; 5] = [
    RANK,
    "OMPI_COMM_WORLD_RANK",
    "MV2_COMM_WORLD_RANK",
    "PMIX_RANK",
    "PMI_RANK",
];
const LOCAL_RANKS: [&str; 3] = [
    "LOCAL_RANK",
    "OMPI_COMM_WORLD_LOCAL_RANK",
    "MPI_LOCALRANKID",
];

pub fn variable<'a>(environ: &'a [u8], name: &str) -> Option<&'a [u8]> {
    arguments(environ).find_map(|entry| entry.strip_prefix(name.as_bytes())?.strip_prefix(b"="))
}

/// Its number among the processes of a distributed job.
pub fn rank(environ: &[u8]) -> Option<u32> {
    let number_in = |name: &str| number(variable(environ, name)?);
    // Slurm numbers the only task of a job too.
    let of_slurm = || number_in("SLURM_PROCID").filter(|_| number_in("SLURM_NTASKS") != Some(1));
    let mut of_launchers = GLOBAL_RANKS.into_iter().chain(LOCAL_RANKS);
    of_launchers.find_map(number_in).or_else(of_slurm)
}

/// What the variables say of the whole distributed job.
pub fn world(environ: &[u8]) -> World {
    let first_of = |names: &[&str]| {
        names
            .iter()
            .find_map(|name| number(variable(environ, name)?))
    };
    // Some launchers take any address, so it only ever goes into a digest.
    let names = [
        "MASTER_ADDR",
        "MASTER_PORT",
        "TORCHELASTIC_RUN_ID",
        "PMIX_NAMESPACE",
        "SLURM_JOB_ID",
        "SLURM_STEP_ID",
    ];
    let values = names.map(|name| variable(environ, name));
    World {
        size: first_of(&[
            "WORLD_SIZE",
            "OMPI_COMM_WORLD_SIZE",
            "MV2_COMM_WORLD_SIZE",
            "PMI_SIZE",
            "SLURM_STEP_NUM_TASKS",
        ]),
        local_size: first_of(&[
            "LOCAL_WORLD_SIZE",
            "OMPI_COMM_WORLD_LOCAL_SIZE",
            "MPI_LOCALNRANKS",
        ]),
        id: values.iter().any(Option::is_some).then(|| digest(values)),
    }
}

/// Tells whether two processes have the same text, without keeping it.
pub fn digest(text: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(text)
}

/// The name of the notebook's file.
pub fn notebook(environ: &[u8]) -> Option<&[u8]> {
    Some(base_name(variable(environ, NOTEBOOK)?)).filter(|name| !name.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_innermost_launchers_rank_wins_and_only_digits_count() {
        for (environ, expected) in [
            ("SLURM_PROCID=1\0LOCAL_RANK=2\0RANK=10\0", Some(10)),
            ("SLURM_PROCID=1\0SLURM_NTASKS=4\0", Some(1)),
            ("SLURM_PROCID=0\0SLURM_NTASKS=1\0", None),
            ("RANK=s3cret\0OMPI_COMM_WORLD_RANK=3\0", Some(3)),
            ("FRANK=1\0RANKS=2\0", None),
        ] {
            assert_eq!(rank(environ.as_bytes()), expected, "{environ:?}");
        }
    }

    #[test]
    fn survives_mutation() {
        crate::fuzz::check(&["RANK=1\0JPY_SESSION_NAME=/a/b.ipynb\0"], |bytes| {
            (rank(bytes), world(bytes), notebook(bytes).is_some())
        });
    }
}
