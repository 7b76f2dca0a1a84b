//! Whose a holder of a GPU is, as a recording says it.

use super::recorded::RecordedProcess;
use crate::snapshot::owner::{Owner, OwnerKind};
use crate::wire::json_object::Object;
use crate::wire::json_writer::Writer;

/// The name of a kind of owner is its key in a `series` line.
#[derive(Clone, Default, PartialEq)]
pub struct Tenancy {
    /// One for each of the [`OwnerKind::ALL`].
    pub names: [Option<String>; OwnerKind::ALL.len()],
}

impl Tenancy {
    pub fn of(owner: &Owner) -> Tenancy {
        Tenancy {
            names: OwnerKind::ALL.map(|kind| kind.unique_name(owner)),
        }
    }

    pub fn read(line: &Object<'_>) -> Tenancy {
        Tenancy {
            names: OwnerKind::ALL.map(|kind| line.get(kind.name()).name()),
        }
    }

    pub fn write_fields(&self, out: &mut Writer) {
        for (kind, name) in OwnerKind::ALL.iter().zip(&self.names) {
            if name.is_some() {
                out.field(kind.name(), name);
            }
        }
    }

    /// An older recording has only a process's user and its one most telling owner, such as
    /// `job 17`.
    pub fn from_summary(process: &RecordedProcess) -> Tenancy {
        let summary = process.owner.as_deref().unwrap_or_default();
        let (kind, name) = match summary.split_once(' ') {
            Some(("job", id)) => (OwnerKind::Job, id),
            Some(("pod", name)) => (OwnerKind::Pod, name),
            Some((_runtime, name)) => (OwnerKind::Container, name),
            None => (OwnerKind::Unit, summary),
        };
        let name_for = |wanted| match wanted {
            OwnerKind::User => process.user.clone(),
            _ => (wanted == kind && !name.is_empty()).then(|| name.into()),
        };
        Tenancy {
            names: OwnerKind::ALL.map(name_for),
        }
    }
}
