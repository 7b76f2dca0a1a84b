//! What Slurm writes into processes, namely the title of `slurmstepd` and a job's variables, and
//! how it is told of a node's GPUs. srun(1) and gres.conf(5).

use super::environ::variable;
use crate::text::bytes::{before, number};
use crate::text::{base_name, ranges};

/// What `gres.conf` says of one node's GPUs.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Gres {
    /// Slurm asks the vendor's library, and then numbers the cards in the order of the bus.
    pub is_autodetected: bool,
    /// The base name of each GPU's device file, in the order of the lines.
    pub files: Vec<String>,
}

/// `None` if the file does not settle the order of `host`'s GPUs.
pub fn gres(text: &str, host: &str) -> Option<Gres> {
    let host = host.split('.').next().unwrap_or(host);
    let mut gres = Gres::default();
    let mut own_autodetect = None;
    let joined = text
        .trim_start_matches('\u{feff}')
        .replace('\r', "")
        .replace("\\\n", "");
    for line in joined.lines() {
        let line = line.split('#').next().unwrap_or_default();
        let value = |key: &str| {
            let mut pairs = line
                .split_whitespace()
                .filter_map(|word| word.split_once('='));
            Some(
                pairs
                    .find(|(name, _)| name.eq_ignore_ascii_case(key))?
                    .1
                    .trim_matches('"'),
            )
        };
        if line
            .split_whitespace()
            .next()
            .is_some_and(|word| word.eq_ignore_ascii_case("include"))
        {
            return None;
        }
        if let Some(nodes) = value("NodeName")
            && !ranges::expand(nodes)
                .ok()?
                .iter()
                .any(|node| node.eq_ignore_ascii_case(host))
        {
            continue;
        }
        if let Some(library) = value("AutoDetect") {
            let is_on = !library.eq_ignore_ascii_case("off");
            match value("NodeName") {
                Some(_) => own_autodetect = Some(is_on),
                None => gres.is_autodetected = is_on,
            }
        }
        if !value("Name").is_some_and(|name| name.eq_ignore_ascii_case("gpu")) {
            continue;
        }
        let mut files = ranges::expand(value("File").unwrap_or_default()).ok()?;
        // One GPU with several files, such as a MIG instance, begins with its card's.
        files.extend(
            ranges::expand(value("MultipleFiles").unwrap_or_default())
                .ok()?
                .into_iter()
                .next(),
        );
        gres.files
            .extend(files.iter().map(|file| base_name(file).into()));
        if gres.files.len() > ranges::MAX_NAMES {
            return None;
        }
    }
    gres.is_autodetected = own_autodetect.unwrap_or(gres.is_autodetected);
    (gres.is_autodetected || !gres.files.is_empty()).then_some(gres)
}

/// The job's number in a title such as `slurmstepd: [4211.batch]`.
pub fn job_in_title(cmdline: &[u8]) -> Option<u32> {
    number(before(cmdline.strip_prefix(b"slurmstepd: [")?, b'.'))
}

/// The positions in the node's list of GPUs that a process of `step` says its job has.
pub fn claimed_gpus(environ: &[u8], step: Option<&str>) -> Vec<usize> {
    // A numbered step inherits the job's list from the first node, and it is wrong on the others.
    let nodes = variable(environ, "SLURM_JOB_NUM_NODES").and_then(number::<u32>);
    let may_be_elsewhere = nodes > Some(1) && step.is_some_and(|step| step.parse::<u32>().is_ok());
    let of_job = variable(environ, "SLURM_JOB_GPUS").filter(|_| !may_be_elsewhere);
    let of_step = variable(environ, "SLURM_STEP_GPUS");
    let mut positions = Vec::new();
    for list in [of_job, of_step] {
        let items = list.unwrap_or_default().split(|&byte| byte == b',');
        for position in items.filter_map(number) {
            if !positions.contains(&position) {
                positions.push(position);
            }
        }
    }
    positions
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gres_conf_gives_this_nodes_files_in_their_order() {
        let text = "# GPUs\r\nAutoDetect=nvml\r\nNodeName=n[1-2] AutoDetect=off name=GPU \\\r\n File=/dev/nvidia[2-3]\r\n\
                NodeName=n1 Name=gpu MultipleFiles=/dev/nvidia0,/dev/nvidia-caps/nvidia-cap9\r\n\
                Name=nic File=/dev/mlx0\r\n";
        let own = gres(text, "n1.example.org").unwrap();
        assert_eq!(
            (own.is_autodetected, own.files.join(" ")),
            (false, "nvidia2 nvidia3 nvidia0".into())
        );
        assert_eq!(
            gres(text, "n3").map(|other| other.is_autodetected),
            Some(true)
        );
        assert_eq!(gres("Name=gpu Count=4", "n1"), None);
        assert_eq!(
            gres("Include more.conf\nName=gpu File=/dev/nvidia0", "n1"),
            None
        );
        crate::fuzz::check_text(&[text], |text| gres(text, "n1"));
    }

    const TWO_NODES: &str = "SLURM_JOB_NUM_NODES=2\0SLURM_JOB_GPUS=0,1\0SLURM_STEP_GPUS=6\0";

    #[test]
    fn the_first_nodes_list_is_not_applied_to_another_node() {
        assert_eq!(claimed_gpus(TWO_NODES.as_bytes(), Some("0")), [6]);
        assert_eq!(claimed_gpus(TWO_NODES.as_bytes(), Some("batch")), [0, 1, 6]);
    }

    #[test]
    fn survives_mutation() {
        crate::fuzz::check(&[TWO_NODES, "slurmstepd: [4211.0]\0"], |bytes| {
            (job_in_title(bytes), claimed_gpus(bytes, Some("0")))
        });
    }
}
