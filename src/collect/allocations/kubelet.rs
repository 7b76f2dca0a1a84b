//! The kubelet's two records of the devices that it gave to pods: the device plugins' checkpoint,
//! and the state of dynamic resource allocation (DRA).

use crate::kernel::device_plugin::{DRA_DRIVER, Id};
use crate::os::reader::{ReadError, Reader};
use crate::wire::json_reader::Value;
use std::sync::Arc;

pub const FOLDER: &str = "var/lib/kubelet";

struct Format {
    path: &'static str,
    parse: fn(&[u8]) -> Option<Vec<Grant>>,
}

const FORMATS: [Format; 2] = [
    Format {
        path: "var/lib/kubelet/device-plugins/kubelet_internal_checkpoint",
        parse: checkpoint,
    },
    Format {
        path: "var/lib/kubelet/dra_manager_state",
        parse: dra_state,
    },
];

/// One device of one pod. It stays in the file after the pod has ended.
#[derive(Debug, PartialEq)]
pub struct Grant {
    pub pod_uid: String,
    pub container: Option<String>,
    pub device: Id,
}

/// Tells whether a file has changed.
#[derive(Clone, Copy, PartialEq)]
struct Version {
    inode: u64,
    size: i64,
    seconds: i64,
    nanoseconds: u64,
}

#[derive(Clone, Default)]
struct File {
    version: Option<Version>,
    grants: Arc<Vec<Grant>>,
}

/// The kubelet's files, as they were last read.
#[derive(Clone, Default)]
pub struct Records {
    files: [File; FORMATS.len()],
}

impl Records {
    /// Reads only the files that have changed, and says whether any has.
    pub fn refresh(&mut self, reader: &mut Reader) -> bool {
        let mut has_changed = false;
        for (format, file) in FORMATS.iter().zip(&mut self.files) {
            let version = reader.stat(format.path, "").ok().map(|stat| Version {
                inode: stat.st_ino,
                size: stat.st_size,
                seconds: stat.st_mtime,
                nanoseconds: stat.st_mtime_nsec,
            });
            if version == file.version {
                continue;
            }
            // A file that gave nothing keeps no version, so that it is tried again.
            let grants = version.and_then(|_| read(reader, format));
            has_changed |= grants.is_some();
            *file = File {
                version: version.filter(|_| grants.is_some()),
                grants: Arc::new(grants.unwrap_or_default()),
            };
        }
        has_changed
    }

    pub fn grants(&self) -> impl Iterator<Item = &Grant> {
        self.files.iter().flat_map(|file| file.grants.iter())
    }
}

fn read(reader: &mut Reader, format: &Format) -> Option<Vec<Grant>> {
    let grants = (format.parse)(&reader.large_file(format.path).ok()?);
    if grants.is_none() {
        reader.report(ReadError::Garbled);
    }
    grants
}

fn checkpoint(bytes: &[u8]) -> Option<Vec<Grant>> {
    let mut grants = Vec::new();
    for entry in Value::parse(bytes)?
        .get("Data")
        .get("PodDeviceEntries")
        .items()
    {
        let ids = entry.get("DeviceIDs");
        // They are listed by NUMA node, and before Kubernetes 1.20 in one list.
        let lists = if ids.is_array() {
            vec![ids]
        } else {
            ids.members().map(|(_, list)| list).collect()
        };
        for list in lists {
            for id in list.items() {
                grants.push(Grant {
                    pod_uid: entry.get("PodUID").name()?,
                    container: entry.get("ContainerName").name(),
                    device: Id::of_plugin(&id.name()?),
                });
            }
        }
    }
    Some(grants)
}

fn dra_state(bytes: &[u8]) -> Option<Vec<Grant>> {
    // `Data` is JSON inside a string. A file of another layout is not understood.
    let Some(data) = Value::parse(bytes)?.get("Data").string() else {
        return Some(Vec::new());
    };
    let mut grants = Vec::new();
    for claim in Value::parse(data.as_bytes())?
        .get("ClaimInfoStateList")
        .items()
    {
        for device in claim
            .get("DriverState")
            .get(DRA_DRIVER)
            .get("Devices")
            .items()
        {
            let name = device.get("DeviceName").name()?;
            for (pod_uid, _) in claim.get("PodUIDs").members() {
                let Some(device) = Id::of_dra_device(&name) else {
                    continue;
                };
                grants.push(Grant {
                    pod_uid: pod_uid.name()?,
                    container: None,
                    device,
                });
            }
        }
    }
    Some(grants)
}

/// Whether the pod still has its cgroup, under either of the kubelet's drivers and cgroup versions.
pub fn has_cgroup(reader: &mut Reader, pod_uid: &str) -> bool {
    let escaped = pod_uid.replace('-', "_");
    let mut paths = vec![
        format!("kubepods/pod{pod_uid}"),
        format!("kubepods.slice/kubepods-pod{escaped}.slice"),
    ];
    for class in ["burstable", "besteffort"] {
        let slice = format!("kubepods-{class}");
        paths.push(format!("kubepods/{class}/pod{pod_uid}"));
        paths.push(format!(
            "kubepods.slice/{slice}.slice/{slice}-pod{escaped}.slice"
        ));
    }
    paths.iter().any(|path| {
        reader.exists("sys/fs/cgroup", path) || reader.exists("sys/fs/cgroup/memory", path)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const FLAT: &str = r#"{"Data":{"PodDeviceEntries":[{"PodUID":"u","DeviceIDs":["a"]}]}}"#;

    #[test]
    fn an_old_checkpoint_has_one_list() {
        let expected = Grant {
            pod_uid: "u".into(),
            container: None,
            device: Id::Other("a".into()),
        };
        assert_eq!(checkpoint(FLAT.as_bytes()), Some(vec![expected]));
    }

    #[test]
    fn survives_mutation() {
        let claims = r#"{"ClaimInfoStateList":[{"PodUIDs":{"u":{}},
            "DriverState":{"gpu.nvidia.com":{"Devices":[{"DeviceName":"gpu-0"}]}}}]}"#;
        let state = format!("{{\"Data\":{claims:?}}}");
        assert_eq!(dra_state(state.as_bytes()).unwrap().len(), 1);
        crate::fuzz::check(&[FLAT, &state], |bytes| {
            (checkpoint(bytes), dra_state(bytes))
        });
    }
}
