//! How the lines of a window are shared among the sections.

use crate::view::boxes::Detail;
use crate::view::boxes::frame::{Section, SizedSection};
use std::collections::BTreeMap;

/// A section keeps the greatest height that it needed for this many seconds.
const SETTLE_SECONDS: f64 = 60.0;
/// Optional sections are dropped before any section is cut to fewer lines than this.
const MIN_USEFUL_HEIGHT: usize = 3;

/// How many lines each section gets.
#[derive(Default)]
pub struct Heights {
    /// By the level of detail and the section's key.
    kept: BTreeMap<(Detail, String), KeptHeight>,
}

struct KeptHeight {
    lines: usize,
    /// When the section last needed that many.
    needed_at: f64,
}

impl Heights {
    /// Gives the section the height that it needs now, or the greater one that it needed lately.
    pub fn steady(&mut self, section: Section, detail: Detail, now: f64) -> SizedSection {
        self.kept
            .retain(|_, kept| now - kept.needed_at < SETTLE_SECONDS);
        let needed = section.height();
        let kept = self
            .kept
            .entry((detail, section.key.clone()))
            .or_insert(KeptHeight {
                lines: 0,
                needed_at: now,
            });
        if needed >= kept.lines {
            kept.lines = needed;
            kept.needed_at = now;
        }
        SizedSection {
            section,
            height: kept.lines,
        }
    }
}

/// The sections' lines, with a rule above each section and one below the last.
pub fn frame_height(sections: &[SizedSection], height_of: fn(&SizedSection) -> usize) -> usize {
    let rules = sections.len() + 1;
    sections.iter().map(height_of).sum::<usize>() + rules
}

/// How many lines it has beyond its comfortable height.
fn surplus(sized: &SizedSection) -> usize {
    sized.height - sized.comfortable_height()
}

/// Takes one line or section after another until the frame fits in `rows`.
pub fn squeeze(sections: &mut Vec<SizedSection>, rows: usize) {
    for sized in sections.iter_mut() {
        sized.height = sized.height.min(rows);
    }
    while frame_height(sections, |sized| sized.height) > rows {
        let last_optional = sections.iter().rposition(|sized| sized.section.is_optional);
        // The one with the most surplus, or the tallest if none has any.
        let Some(roomiest) = sections
            .iter_mut()
            .max_by_key(|sized| (surplus(sized), sized.height))
        else {
            break;
        };
        if surplus(roomiest) > 0 || roomiest.height > MIN_USEFUL_HEIGHT {
            roomiest.height -= 1;
        } else if let Some(position) = last_optional {
            sections.remove(position);
        } else if roomiest.height > 1 {
            roomiest.height -= 1;
        } else {
            break;
        }
    }
}
