//! Makes the front stand in for its command: signals go down to it once, and its stops come up.

use super::child::{Child, State};
use super::signal_probe::SignalProbe;
use super::signals::{self, Caught, KERNEL, Signal};
use rustix::process;

/// Passes signals and stops between the front and its command.
pub struct StandIn {
    pub child: Child,
    probe: Option<SignalProbe>,
    last_shared: Option<Shared>,
    /// A stop was passed on, and no SIGCONT since.
    owes_continue: bool,
}

/// A signal that the signal probe has seen too.
struct Shared {
    caught: Caught,
    /// So many signals had been caught when the signal probe said so.
    caught_count: u64,
}

impl StandIn {
    pub fn new(child: Child, probe: Option<SignalProbe>) -> StandIn {
        StandIn {
            child,
            probe,
            last_shared: None,
            owes_continue: false,
        }
    }

    /// Sends the signal to the command, unless that has got it by itself.
    pub fn pass_on(&mut self, caught: Caught) {
        if self.is_our_own(caught) {
            return;
        }
        let has_arrived = self.was_shared(caught)
            && caught.position >= self.child.early_count
            && !self.has_left_own_group();
        // The group's SIGCONT may have come before the stop that was passed on.
        let is_owed = caught.signal == Signal::CONT && std::mem::take(&mut self.owes_continue);
        if !has_arrived || is_owed {
            self.owes_continue |= signals::STOPPING.contains(&caught.signal);
            let _ = process::kill_process(self.child.pid, caught.signal);
        }
    }

    /// It is about the front's own children, writes or limits.
    fn is_our_own(&self, caught: Caught) -> bool {
        let is_from_probe = |probe: &SignalProbe| probe.is_sender_of(caught);
        caught.sender == KERNEL && [Signal::CHILD, Signal::XCPU].contains(&caught.signal)
            || caught.sender == process::getpid().as_raw_pid()
            || self.probe.as_ref().is_some_and(is_from_probe)
    }

    /// Whether the signal went to more processes than the front.
    fn was_shared(&mut self, caught: Caught) -> bool {
        // Two that come together, as from `timeout`, can merge into one for the signal probe.
        let is_repeat = self.last_shared.as_ref().is_some_and(|last| {
            last.caught.signal == caught.signal
                && last.caught.sender == caught.sender
                && caught.position < last.caught_count
        });
        let probe = self.probe.as_mut();
        match probe.and_then(|probe| probe.has_seen(caught)) {
            Some(true) => {
                self.last_shared = Some(Shared {
                    caught,
                    caught_count: signals::caught_count(),
                });
                true
            }
            Some(false) => is_repeat,
            // The terminal signals the whole group, except that a hangup is for the leader alone.
            None => {
                caught.sender == KERNEL && ![Signal::HUP, Signal::ALARM].contains(&caught.signal)
            }
        }
    }

    /// The command has made a group of its own, while gpuwho leads the one that would have been it.
    fn has_left_own_group(&self) -> bool {
        let front = process::getpid();
        process::getpgrp() == front && process::getpgid(Some(self.child.pid)) != Ok(front)
    }

    /// Stops the front for as long as the command is stopped, so that a shell takes the terminal.
    pub fn follow_stop(&mut self) {
        // A signal that is waiting may be the one that continues the command.
        if let State::Stopped(signal) = self.child.state()
            && !signals::are_waiting()
        {
            match &mut self.probe {
                Some(probe) => probe.watching(self.child.pid, &|| signals::suspend(signal)),
                None => signals::suspend(signal),
            }
        }
    }
}
