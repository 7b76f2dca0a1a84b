//! What each key does.

use super::cursor::{Cursor, PageScroll};
use super::keys::Key;
use crate::snapshot::Snapshot;
use crate::snapshot::groups::Grouping;
use crate::snapshot::owner::OwnerKind;
use crate::snapshot::process::Identity;
use crate::units::{Pid, ProcessId};
use crate::view::boxes::Options;
use crate::view::boxes::rows::{RowChoice, RowId, SortKey};

pub const SIGNALS: [&str; 6] = ["TERM", "KILL", "INT", "HUP", "STOP", "CONT"];
const GROUPINGS: [Grouping; 4] = [
    Grouping::Name,
    Grouping::Owner(OwnerKind::User),
    Grouping::Owner(OwnerKind::Job),
    Grouping::Owner(OwnerKind::Container),
];
const LONGEST_FILTER: usize = 60;

/// What a key asks for that the view cannot do itself.
pub enum Action {
    Quit,
    /// The answer goes into [`Controls::parents`].
    FindParents(Pid),
    /// The outcome goes into [`Controls::notice`].
    Signal(SignalRequest),
}

/// A signal that the user wants to send.
#[derive(Clone)]
pub struct SignalRequest {
    pub process: ProcessId,
    /// The process and its user, as they were when the key was pressed.
    pub mention: String,
    /// One of [`SIGNALS`].
    pub signal: &'static str,
}

/// What the view shows.
#[derive(Clone, Copy, Default)]
pub enum Page {
    #[default]
    Table,
    Help,
    Process(ProcessId),
}

/// All that the user has chosen with keys.
#[derive(Default)]
pub struct Controls {
    pub page: Page,
    pub choice: RowChoice,
    pub cursor: Cursor,
    pub scroll: PageScroll,
    pub is_typing: bool,
    pub is_paused: bool,
    pub shows_averages: bool,
    /// It waits for the user's confirmation.
    pub signal_request: Option<SignalRequest>,
    /// Why no signal can be sent, if that is so.
    pub signal_obstacle: Option<&'static str>,
    /// Shown until the next key.
    pub notice: Option<String>,
    /// Of the open process, from its parent up.
    pub parents: Vec<String>,
}

impl Controls {
    pub fn press(
        &mut self,
        key: Key,
        snapshot: &Snapshot,
        options: &mut Options,
    ) -> Option<Action> {
        self.notice = None;

        if let Some(request) = self.signal_request.take() {
            return self.confirm(key, request);
        }
        let rows = self.follow_rows(snapshot, *options);
        match (self.page, key) {
            (Page::Table, _) if self.is_typing => {
                self.cursor.press(key, &rows);
                self.type_filter(key);
            }
            (_, Key::Pasted(_)) => {}
            (_, Key::Character('q' | 'Q')) => return Some(Action::Quit),
            (Page::Help | Page::Process(_), _) if self.scroll.press(key) => {}
            (Page::Help, _) => self.page = Page::Table,
            (_, Key::Character('?' | 'h')) => self.turn_to(Page::Help),
            (_, Key::Character('p')) => self.is_paused = !self.is_paused,
            (_, Key::Character('c')) => options.command_lines = !options.command_lines,
            (Page::Process(id), Key::Character('k')) => self.ask_before_signal(snapshot, Some(id)),
            (Page::Process(_), Key::Escape | Key::Enter | Key::Left | Key::Backspace) => {
                self.page = Page::Table
            }
            (Page::Process(_), _) => {}
            (Page::Table, _) => return self.press_in_table(key, &rows, snapshot, options),
        }
        None
    }

    /// Whether Escape would change nothing.
    pub fn has_nothing_to_undo(&self) -> bool {
        matches!(self.page, Page::Table)
            && !self.is_typing
            && self.choice.text.is_empty()
            && self.choice.gpu.is_none()
    }

    fn turn_to(&mut self, page: Page) {
        self.page = page;
        self.scroll = PageScroll::default();
    }

    /// The rows that the table has now. The cursor is on one of them, if there are any.
    pub fn follow_rows(&mut self, snapshot: &Snapshot, options: Options) -> Vec<RowId> {
        if self.choice.gpu.is_some() && snapshot.gpu(self.choice.gpu).is_none() {
            self.choice.gpu = None;
        }
        let rows = self.choice.rows(snapshot, options);
        let rows = Vec::from_iter(rows.iter().map(|row| RowId::of(row, options)));
        self.cursor.follow(&rows);
        rows
    }

    fn press_in_table(
        &mut self,
        key: Key,
        rows: &[RowId],
        snapshot: &Snapshot,
        options: &mut Options,
    ) -> Option<Action> {
        let selected = rows.get(self.cursor.position);
        let mut gpus = Vec::from_iter(snapshot.accelerators().map(|gpu| gpu.index));
        match key {
            Key::Character('/') => {
                self.is_typing = true;
                self.choice.opened_from = None;
            }
            Key::Character('s') => self.choice.sort = next(&SortKey::ALL, self.choice.sort),
            Key::Character('S' | 'I') => self.choice.is_reversed = !self.choice.is_reversed,
            Key::Character('g') => options.by = next(&GROUPINGS, options.by),
            Key::Character('a') => self.shows_averages = !self.shows_averages,
            Key::Character('k') => {
                self.ask_before_signal(snapshot, selected.and_then(RowId::process))
            }
            Key::Tab => self.choice.gpu = next(&gpus, self.choice.gpu),
            Key::BackTab => {
                gpus.reverse();
                self.choice.gpu = next(&gpus, self.choice.gpu);
            }
            Key::Escape if self.choice.text.is_empty() => self.choice.gpu = None,
            Key::Escape => self.choice.text.clear(),
            Key::Enter => return self.open(selected?, options),
            _ => self.cursor.press(key, rows),
        }
        None
    }

    fn open(&mut self, row: &RowId, options: &mut Options) -> Option<Action> {
        match row {
            RowId::Process { id, .. } => {
                self.turn_to(Page::Process(*id));
                Some(Action::FindParents(id.pid))
            }
            RowId::Group(name) => {
                self.choice.text = name.as_ref()?.to_ascii_lowercase();
                self.choice.opened_from = options.by.take();
                None
            }
        }
    }

    fn type_filter(&mut self, key: Key) {
        let text = &mut self.choice.text;
        match key {
            Key::Character(character) | Key::Pasted(character) if text.len() < LONGEST_FILTER => {
                text.push(crate::text::harmless(character).to_ascii_lowercase())
            }
            Key::Backspace => _ = text.pop(),
            Key::Enter => self.is_typing = false,
            Key::Escape => {
                text.clear();
                self.is_typing = false;
            }
            _ => {}
        }
    }

    fn ask_before_signal(&mut self, snapshot: &Snapshot, id: Option<ProcessId>) {
        let identity = id.and_then(|id| Some(&snapshot.process_with(id)?.identity));
        match (self.signal_obstacle, identity) {
            (Some(obstacle), _) => self.notice = Some(obstacle.into()),
            (None, None) => self.notice = Some("Select a single process first.".into()),
            (None, Some(identity)) => {
                self.signal_request = Some(SignalRequest {
                    process: identity.id(),
                    mention: with_user(identity),
                    signal: SIGNALS[0],
                })
            }
        }
    }

    /// Any key that does not confirm or choose a signal cancels.
    fn confirm(&mut self, key: Key, mut request: SignalRequest) -> Option<Action> {
        let mut signals = SIGNALS;
        match key {
            Key::Character('y' | 'Y') => return Some(Action::Signal(request)),
            Key::Right | Key::Down | Key::Tab => {}
            Key::Left | Key::Up | Key::BackTab => signals.reverse(),
            _ => return None,
        }
        request.signal = next(&signals, Some(request.signal)).unwrap_or(signals[0]);
        self.signal_request = Some(request);
        None
    }
}

fn with_user(identity: &Identity) -> String {
    let user = identity.user().unwrap_or("an unknown user".into());
    format!("{} of {user}", identity.mention())
}

/// The choices come in turn, and `None` between the last and the first.
fn next<T: Copy + PartialEq>(choices: &[T], current: Option<T>) -> Option<T> {
    let position = choices.iter().position(|&choice| Some(choice) == current);
    choices
        .get(position.map_or(0, |position| position + 1))
        .copied()
}
