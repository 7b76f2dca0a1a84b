//! Whose a holder of a GPU is, as a recording says it.

use crate::snapshot::owner::{Owner, OwnerKind};
use crate::wire::json_reader::Object;
use crate::wire::json_writer::Writer;

/// A name for each kind of owner. The name of the kind is its key in a `series` line.
#[derive(Clone, Default, PartialEq)]
pub struct OwnerNames([Option<String>; OwnerKind::ALL.len()]);

impl OwnerNames {
    pub fn from_fn(name: impl FnMut(OwnerKind) -> Option<String>) -> OwnerNames {
        OwnerNames(OwnerKind::ALL.map(name))
    }

    pub fn of(owner: &Owner) -> OwnerNames {
        OwnerNames::from_fn(|kind| kind.unique_name(owner))
    }

    pub fn read(line: &Object<'_>) -> OwnerNames {
        OwnerNames::from_fn(|kind| line.get(kind.name()).name())
    }

    pub fn get(&self, kind: OwnerKind) -> Option<&String> {
        let position = OwnerKind::ALL.iter().position(|&known| known == kind)?;
        self.0[position].as_ref()
    }

    pub fn write_fields(&self, out: &mut Writer) {
        for kind in OwnerKind::ALL {
            if let Some(name) = self.get(kind) {
                out.field(kind.name(), name);
            }
        }
    }
}
