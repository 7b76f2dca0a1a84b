//! The runs of nvidia-smi that one question takes.

use crate::collect::drivers::nvidia::troubles::SmiTrouble;
use crate::kernel::nvidia::smi::{self, LostHandle, Table};
use crate::os::program::{Failure, Output, Program};
use crate::text::clean_name;
use std::sync::Arc;
use std::time::Instant;

/// nvidia-smi's status when it has no card to list.
const NO_DEVICES: i32 = 6;

/// Runs nvidia-smi as often as one question needs.
#[derive(Clone)]
pub struct Runner {
    pub program: Arc<Program>,
    pub deadline: Instant,
    /// Of the cards that are bound to the driver.
    pub addresses: Vec<String>,
    /// Of those among them that nvidia-smi can see, in the order of its indexes.
    pub visible: Vec<String>,
}

/// What those runs printed, and what went wrong.
#[derive(Default)]
pub struct Outcome {
    pub table: Table,
    pub lost: Vec<LostHandle>,
    /// It went through all cards, so one that has no row was left out on purpose.
    pub is_whole: bool,
    pub trouble: Option<SmiTrouble>,
}

impl Outcome {
    fn has_lost(&self, address: &str) -> bool {
        self.lost
            .iter()
            .any(|lost| lost.address.as_deref() == Some(address))
    }
}

impl Runner {
    /// Runs `--query-SUBJECT`.
    pub fn query(&self, subject: &str, fields: &str) -> Outcome {
        let mut outcome = Outcome::default();
        outcome.table.fields = fields.into();
        if let Err(failure) = self.query_into(&mut outcome, subject) {
            outcome.trouble = Some(trouble_of(failure));
        }
        outcome
    }

    fn query_into(&self, outcome: &mut Outcome, subject: &str) -> Result<(), Failure> {
        let output = self.run(subject, &mut outcome.table, &[])?;
        outcome.table.add_rows(&output.text);
        outcome.lost = self.lost_handles(&output);
        outcome.trouble = complaint(&output);
        let has_rows = !outcome.table.rows.is_empty();
        outcome.is_whole = has_rows && (outcome.trouble.is_none() || !outcome.lost.is_empty())
            || output.status == Some(NO_DEVICES);
        if outcome.lost.is_empty() || has_rows {
            return Ok(());
        }

        self.query_the_others(outcome, subject)
    }

    /// Releases 470 to 555 stop at the first lost card, but still answer for the others.
    fn query_the_others(&self, outcome: &mut Outcome, subject: &str) -> Result<(), Failure> {
        let mut others = self.addresses.clone();
        others.retain(|address| !outcome.has_lost(address));
        if others.len() > 1 && others.len() < self.addresses.len() {
            let output = self.run(subject, &mut outcome.table, &others)?;
            if output.status == Some(0) {
                outcome.table.add_rows(&output.text);
                outcome.is_whole = true;
                return Ok(());
            }
        }
        for address in others {
            let output = self.run_for_one(subject, &mut outcome.table, &address)?;
            outcome.table.add_rows(&output.text);
            for lost in smi::lost_handles(&output.text) {
                let address = lost.address.or(Some(address.clone()));
                outcome.lost.push(LostHandle { address, ..lost });
            }
        }
        Ok(())
    }

    /// Asks by address, and by index if that is refused for another reason than a lost card.
    fn run_for_one(
        &self,
        subject: &str,
        table: &mut Table,
        address: &str,
    ) -> Result<Output, Failure> {
        let output = self.run(subject, table, &[address.into()])?;
        let is_answer = output.status == Some(0) || !smi::lost_handles(&output.text).is_empty();
        match self.visible.iter().position(|visible| visible == address) {
            Some(index) if !is_answer => self.run(subject, table, &[index.to_string()]),
            _ => Ok(output),
        }
    }

    fn lost_handles(&self, output: &Output) -> Vec<LostHandle> {
        let mut handles = smi::lost_handles(&output.text);
        for handle in &mut handles {
            if handle.address.is_none() {
                handle.address = handle
                    .index
                    .and_then(|index| self.visible.get(index).cloned());
            }
        }
        handles
    }

    /// Drops from `table` the fields that this release does not know. `cards` are addresses or
    /// indexes, and none stands for all.
    fn run(&self, subject: &str, table: &mut Table, cards: &[String]) -> Result<Output, Failure> {
        loop {
            let mut arguments = vec![
                format!("--query-{subject}={}", table.fields),
                "--format=csv,noheader,nounits".into(),
            ];
            if !cards.is_empty() {
                arguments.extend(["-i".into(), cards.join(",")]);
            }
            let output = self.program.run(&arguments, self.deadline)?;
            match smi::without_rejected_field(&output.text, &table.fields) {
                Some(fewer) => table.fields = fewer,
                None => return Ok(output),
            }
        }
    }

    pub fn nvlink_status(&self) -> String {
        let output = self
            .program
            .run(&["nvlink".into(), "-s".into()], self.deadline);
        output.map(|output| output.text).unwrap_or_default()
    }
}

fn complaint(output: &Output) -> Option<SmiTrouble> {
    if output.status == Some(0) {
        return None;
    }
    // Rows are left out: they may hold a process's title.
    let mut lines = output.text.lines().map(str::trim);
    let message = lines.find(|line| !line.is_empty() && !line.contains(", "));
    Some(SmiTrouble::Failed {
        status: output.status,
        message: clean_name(message.unwrap_or("no message")),
    })
}

pub fn trouble_of(failure: Failure) -> SmiTrouble {
    match failure {
        Failure::NotFound => SmiTrouble::NotInstalled,
        Failure::Refused(why) => SmiTrouble::Refused(why),
        Failure::TimedOut => SmiTrouble::TimedOut,
    }
}
