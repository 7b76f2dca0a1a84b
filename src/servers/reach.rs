//! Which GPU nodes a server cannot open. No node is opened to find that out.

use crate::kernel::host::passwd_entry;
use crate::os::reader::{ProcessFolder, ReadError, Reader};
use crate::snapshot::server::{Blockage, BlockedNode, GpuNodes};
use crate::text::base_name;
use crate::text::bytes::{field, hex, lines, number, words};
use crate::units::{Pid, Uid};

const NVIDIA_CARDS: &str = "proc/driver/nvidia/gpus";
const DRM_CLASS: &str = "sys/class/drm";
const GROUP_MAY_USE: u32 = 0o060;
const ALL_MAY_USE: u32 = 0o006;

/// The ids by which the kernel decides what a process may open.
#[derive(Debug, PartialEq)]
struct Credentials {
    uid: Uid,
    gids: Vec<u32>,
}

impl Credentials {
    fn parse(status: &[u8]) -> Option<Credentials> {
        // The last of the four ids is the one for files.
        let for_files = |key| number(words(field(status, key, b':')?).next_back()?);
        let mut gids = vec![for_files("Gid")?];
        gids.extend(words(field(status, "Groups", b':')?).filter_map(number::<u32>));
        Some(Credentials {
            uid: for_files("Uid")?,
            gids,
        })
    }
}

/// The machine's nodes as one server sees them.
pub struct Reach {
    /// The folder of the server's own `/dev`, if gpuwho may look into it.
    own_dev: Option<String>,
    /// `None` if they are unknown, or if groups do not decide what it may open.
    credentials: Option<Credentials>,
}

impl Reach {
    pub fn of(reader: &mut Reader, pid: Pid, is_in_container: bool) -> Reach {
        // Under `--root`, a live process's `root` link does not lead to that process's files.
        let can_follow = reader.root().is_system() || !reader.root().has_live_proc();
        let own_dev = Some(format!("proc/{pid}/root/dev"))
            .filter(|folder| can_follow && reader.exists(folder, ""));
        // logind lets the user at the screen in by an access control list, whatever their groups.
        let seat = reader.bytes("run/systemd/seats/seat0", "").ok();
        let at_screen = seat.and_then(|seat| number(field(seat, "ACTIVE_UID", b'=')?));
        let status = reader.head(&ProcessFolder::new(pid), "status").ok();
        let credentials = status
            .and_then(Credentials::parse)
            .filter(|credentials| credentials.uid != 0 && Some(credentials.uid) != at_screen)
            // The modes of the host's nodes say nothing about those of a container.
            .filter(|_| own_dev.is_some() || !is_in_container);
        Reach {
            own_dev,
            credentials,
        }
    }

    pub fn gpus(&self, reader: &mut Reader) -> Vec<GpuNodes> {
        let mut gpus = Vec::new();
        for address in reader.list(NVIDIA_CARDS, "") {
            let information = reader.bytes(NVIDIA_CARDS, &format!("{address}/information"));
            let minor = field(information.unwrap_or_default(), "Device Minor", b':');
            let own_node = minor
                .and_then(number::<u32>)
                .map(|minor| format!("nvidia{minor}"));
            let blocked = [own_node.as_deref(), Some("nvidiactl"), Some("nvidia-uvm")]
                .into_iter()
                .find_map(|node| self.blocked(reader, node?));
            gpus.push(GpuNodes {
                address,
                device_id: None,
                blocked,
            });
        }
        for name in reader.list(DRM_CLASS, "") {
            if name.starts_with("renderD")
                && let Ok(folder) = reader.real_path(DRM_CLASS, &format!("{name}/device"))
                && gpus.iter().all(|gpu| gpu.address != base_name(&folder))
            {
                gpus.push(GpuNodes {
                    address: base_name(&folder).into(),
                    device_id: reader.value(&folder, "device", hex),
                    blocked: self.blocked(reader, &format!("dri/{name}")),
                });
            }
        }
        gpus
    }

    /// `node` is a path below `/dev`. `None` also if nothing can be told.
    pub fn blocked(&self, reader: &mut Reader, node: &str) -> Option<BlockedNode> {
        let reason = match reader.stat(self.own_dev.as_deref().unwrap_or("dev"), node) {
            Ok(stat) => {
                let Credentials { uid, gids } = self.credentials.as_ref()?;
                let is_for_group = stat.st_mode & GROUP_MAY_USE == GROUP_MAY_USE
                    && stat.st_mode & ALL_MAY_USE != ALL_MAY_USE;
                if !is_for_group || stat.st_uid == *uid || gids.contains(&stat.st_gid) {
                    return None;
                }
                Blockage::Group {
                    gid: stat.st_gid,
                    name: group_name(reader, stat.st_gid),
                }
            }
            Err(ReadError::Missing) => {
                let own_dev = self.own_dev.as_ref()?;
                let on_host = reader.stat("dev", node).ok();
                let device = on_host
                    .map(|stat| stat.st_rdev)
                    .filter(|&number| number != 0);
                // A container may have been given a render node under another name.
                let is_renamed = reader.list(own_dev, "dri").iter().any(|name| {
                    let stat = reader.stat(own_dev, &format!("dri/{name}"));
                    stat.is_ok_and(|stat| Some(stat.st_rdev) == device)
                });
                if is_renamed {
                    return None;
                }
                Blockage::Missing {
                    is_on_host: on_host.is_some(),
                }
            }
            Err(_) => return None,
        };
        Some(BlockedNode {
            path: format!("/dev/{node}"),
            reason,
        })
    }
}

/// A line of `/etc/group` begins as one of `/etc/passwd` does, with the name and the id.
fn group_name(reader: &mut Reader, gid: u32) -> Option<String> {
    let mut groups = lines(reader.head("etc/group", "").ok()?).filter_map(passwd_entry);
    Some(groups.find(|group| group.uid == gid)?.name)
}

#[cfg(test)]
mod tests {
    use super::*;

    const STATUS: &str = "Uid:\t1\t2\t3\t4\nGid:\t5\t6\t7\t8\nGroups:\t44 992 \n";

    #[test]
    fn the_ids_for_files_count() {
        let expected = Credentials {
            uid: 4,
            gids: vec![8, 44, 992],
        };
        assert_eq!(Credentials::parse(STATUS.as_bytes()), Some(expected));
        assert_eq!(Credentials::parse(b"Uid:\t1\t1\t1\t1\n"), None);
    }

    #[test]
    fn survives_mutation() {
        crate::fuzz::check(&[STATUS], Credentials::parse);
    }
}
