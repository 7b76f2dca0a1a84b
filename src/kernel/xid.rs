//! What NVIDIA's Xid numbers mean, and what to do first about each.
//! src/common/sdk/nvidia/inc/nverror.h of NVIDIA's open module, and NVIDIA's catalogue of Xids.

use super::fault::{Fault, Kind, Remedy};
use crate::snapshot::finding::Severity;
use crate::snapshot::sensors::Recovery;

pub const CHANNEL_STOPPED: u32 = 43;
pub const RECOVERY_ACTION: u32 = 154;

#[derive(Clone, Copy, PartialEq)]
enum Action {
    Nothing,
    Watch,
    /// The program is the usual cause.
    DebugProgram,
    /// The program was only hit.
    RestartProgram,
    /// The card has lost a spare part for good.
    PlanReplacement,
    /// The driver cleans up after a program that was killed, or hit by an earlier fault.
    CleanUp,
    /// The GPU works, and a reset completes a repair.
    ResetLater,
    Reset,
    /// The line says `Fatal` or `Nonfatal`.
    ResetIfFatal,
    /// The line may say that it is not fatal.
    ResetUnlessNonfatal,
    Reboot,
    PowerCycle,
    CheckCable,
    CheckVgpu,
    LookUp,
}

/// The numbers, the first action and the meaning.
type Row = (&'static [u8], Action, &'static str);

#[rustfmt::skip]
const XIDS: &[Row] = {
    use Action::*;
    &[
        (&[8], DebugProgram, "a channel timed out"),
        (&[11, 25], DebugProgram, "an invalid command stream"),
        (&[13], DebugProgram, "a graphics engine exception"),
        (&[14], Nothing, "a simulated error"),
        (&[16], Watch, "its display engine missed a vertical blank"),
        (&[31], DebugProgram, "a memory page fault"),
        (&[32], RestartProgram, "a corrupt command stream"),
        (&[37, 38, 66, 67], Nothing, "an error in the firmware that switches contexts"),
        (&[39, 40, 41, 70, 71, 72, 75, 76, 77, 85], RestartProgram, "a copy engine error"),
        (&[42], RestartProgram, "an error in the video image compositor"),
        (&[43], DebugProgram, "a channel was stopped after a fault"),
        (&[44], Nothing, "a fault during a context switch"),
        (&[45], CleanUp, "a channel was removed, after a kill or an earlier error"),
        (&[46], Reset, "it stopped processing"),
        (&[47, 65, 73, 142], RestartProgram, "a video encoder error"),
        (&[48], Reset, "a double-bit ECC error"),
        (&[54], CheckCable, "a power cable is not connected"),
        (&[56], Watch, "a display engine error"),
        (&[58], Watch, "an error in its memory"),
        (&[59], Watch, "an error in an internal microcontroller"),
        (&[60], RestartProgram, "an error in its security engine (SEC2)"),
        (&[61, 62], Reset, "an internal microcontroller stopped"),
        (&[63], ResetLater, "a memory page or row was retired"),
        (&[64], Reset, "bad memory could not be retired"),
        (&[68, 83, 84, 88, 89, 96, 97, 98], RestartProgram, "a video decoder error"),
        (&[69], DebugProgram, "a graphics class error"),
        (&[74], ResetUnlessNonfatal, "an NVLink error"),
        (&[78], CheckVgpu, "a vGPU did not start"),
        (&[79], PowerCycle, "it has fallen off the bus"),
        (&[80], RestartProgram, "corrupt data was sent to the GPU"),
        (&[81], Watch, "an error in its VGA subsystem"),
        (&[82, 99, 100, 101, 102, 103, 104, 105], RestartProgram, "a JPEG decoder error"),
        (&[86, 139], RestartProgram, "an error in the optical flow engine"),
        (&[90], Watch, "an error in its level 2 cache"),
        (&[92], Watch, "a high rate of single-bit ECC errors"),
        (&[93], Nothing, "its InfoROM was erased more often than planned"),
        (&[94], RestartProgram, "a contained ECC error"),
        (&[95], Reset, "an uncontained ECC error"),
        (&[106, 107], Nothing, "a test message from the management bus"),
        (&[108], Nothing, "an address on the NVLink fabric could not be translated"),
        (&[109], Reset, "a context switch timed out"),
        (&[110], Reset, "a security fault"),
        (&[119], Reset, "its GSP firmware did not answer in time (RPC timeout)"),
        (&[120], Reset, "an error in its GSP firmware"),
        (&[121], Nothing, "a corrected error on the chip-to-chip link"),
        (&[122, 123, 124, 125], Watch, "its InfoROM could not be read or written"),
        (&[126, 127, 128, 129, 130, 131, 132, 133, 134, 135], RestartProgram,
            "a copy engine error"),
        (&[136], Reset, "an NVLink could not be trained"),
        (&[137], Nothing, "a forbidden access over NVLink"),
        (&[140], Reset, "an unrecovered ECC error"),
        (&[141], Nothing, "an error on the fast path"),
        (&[143], Reset, "it failed to initialise"),
        (&[144, 145, 146, 147, 148, 149, 150], ResetIfFatal, "an NVLink error"),
        (&[151], Reboot, "the keys of confidential computing could not be rotated"),
        (&[152, 153], Nothing, "an event that needs no action"),
        (&[154], Reset, "the driver asks for a recovery action"),
        (&[155], ResetUnlessNonfatal, "an NVLink error that software detected"),
        (&[156], Reset, "a faulty part of the chip was retired"),
        (&[157], PlanReplacement, "a faulty part of the chip could not be retired"),
        (&[158], Reset, "a fatal timeout"),
        (&[159], ResetUnlessNonfatal, "an error on the chip-to-chip link"),
        (&[160], ResetLater, "a memory channel or cache slice was marked for repair"),
        (&[161], PlanReplacement, "a memory channel or cache slice could not be repaired"),
        (&[162], Nothing, "its power smoothing works again"),
        (&[163], Watch, "its power smoothing was turned off"),
        (&[164, 165], Watch, "its power smoothing circuit is wearing out"),
        (&[166, 170], Watch, "an error in the encryption of an NVLink"),
        (&[167], Reset, "a fatal PCIe timeout"),
        (&[168], Watch, "it has less memory than it should"),
        (&[169], Reset, "its security engine (SEC2) stopped"),
        (&[171], Reset, "an uncorrectable error in its DRAM"),
        (&[172], Reset, "an uncorrectable error in its SRAM"),
        (&[173], Reset, "a fatal failure of the chip-to-chip link"),
        (&[174], CleanUp, "a channel was reset, because its process was killed"),
        (&[175], Watch, "an error in its memory subsystem"),
        (&[176], Watch, "a high rate of corrected PCIe errors"),
    ]
};

fn look_up(xid: u32) -> (Action, &'static str) {
    let lists_it = |(numbers, ..): &&Row| numbers.iter().any(|&number| u32::from(number) == xid);
    match XIDS.iter().find(lists_it) {
        Some(&(_, action, meaning)) => (action, meaning),
        None => (Action::LookUp, "see NVIDIA's list of Xid errors"),
    }
}

pub fn is_caused_by_program(xid: u32) -> bool {
    look_up(xid).0 == Action::DebugProgram
}

/// Whether it tells of damage that stays, although the card works.
pub fn is_lasting_damage(xid: u32) -> bool {
    look_up(xid).0 == Action::PlanReplacement
}

/// Whether it only says that the driver removed a program's channel.
pub fn is_clean_up(xid: u32) -> bool {
    look_up(xid).0 == Action::CleanUp
}

/// What the line of a link's error says of itself.
#[derive(Clone, Copy, PartialEq)]
pub enum Fatality {
    Fatal,
    Nonfatal,
    Unstated,
}

/// Ctrl+C leaves a line for each channel of one program. Hundreds mean that the driver keeps
/// removing the channels of all.
pub fn flood_of_clean_ups(xid: u32) -> Fault {
    let advice = "Unless many programs were killed on purpose, look for an earlier Xid in an \
                  older log: journalctl -k -g Xid";
    let meaning = "hundreds of channels were removed";
    numbered(xid, meaning, Severity::Warning, Remedy::Advice(advice))
}

pub fn fault(xid: u32, fatality: Fatality) -> Fault {
    use Remedy::Advice;
    use Severity::{Critical, Info, Warning};
    let (action, meaning) = look_up(xid);
    let (severity, remedy) = match action {
        Action::Nothing => (Info, Advice("Nothing, unless it keeps coming back.")),
        Action::ResetIfFatal if fatality == Fatality::Fatal => (Critical, Remedy::Reset),
        Action::ResetUnlessNonfatal if fatality != Fatality::Nonfatal => (Critical, Remedy::Reset),
        Action::Watch | Action::ResetIfFatal | Action::ResetUnlessNonfatal => (
            Warning,
            Advice("It can go on working. If this recurs, have the card checked."),
        ),
        Action::DebugProgram => (
            Warning,
            Advice(
                "This is usually the program's fault; run it under compute-sanitizer. \
                 If many programs cause it, test the card.",
            ),
        ),
        Action::RestartProgram => (
            Warning,
            Advice("Restart the programs that it hit. If this recurs, have the card checked."),
        ),
        Action::PlanReplacement => (
            Warning,
            Advice("It can go on working. Plan to have the card replaced."),
        ),
        Action::CleanUp => (
            Info,
            Advice("Nothing: a program that is killed leaves such lines."),
        ),
        Action::ResetLater => (Warning, Remedy::Reset),
        Action::Reset => (Critical, Remedy::Reset),
        Action::Reboot => (Critical, Remedy::Reboot),
        Action::PowerCycle => (Critical, Remedy::PowerCycle),
        Action::CheckCable => (Critical, Fault::new(Kind::NoPowerCable, "").remedy),
        Action::CheckVgpu => (
            Warning,
            Advice("Check that the guest's driver suits the host's vGPU manager."),
        ),
        Action::LookUp => (Warning, Remedy::General),
    };
    numbered(xid, meaning, severity, remedy)
}

fn numbered(xid: u32, meaning: &str, severity: Severity, remedy: Remedy) -> Fault {
    Fault {
        severity,
        remedy,
        xid: Some(xid),
        ..Fault::new(Kind::Xid, &format!("{xid}: {meaning}"))
    }
}

/// What a recovery action asks of the administrator.
pub struct Need {
    /// Completes "it needs".
    pub what: &'static str,
    pub severity: Severity,
    pub remedy: Remedy,
}

pub fn need(action: Recovery) -> Option<Need> {
    use Severity::{Critical, Warning};
    let (what, severity, remedy) = match action {
        Recovery::None => return None,
        Recovery::Reset => ("a reset", Critical, Remedy::Reset),
        Recovery::DrainAndReset => ("a reset, once its jobs have ended", Critical, Remedy::Reset),
        Recovery::Reboot => ("a reboot of the machine", Critical, Remedy::Reboot),
        Recovery::DrainPeerToPeer => (
            "its traffic with other GPUs stopped",
            Warning,
            Remedy::Advice("End the jobs that span several GPUs, and check again."),
        ),
        Recovery::RecoverImex => (
            "its IMEX domain recovered",
            Warning,
            Remedy::Advice(
                "End the jobs that span machines, and restart nvidia-imex on each of them.",
            ),
        ),
    };
    Some(Need {
        what,
        severity,
        remedy,
    })
}

/// Xid 154 also reports a change back to no action, which is no fault.
pub fn recovery_fault(action: Recovery) -> Option<Fault> {
    let need = need(action)?;
    let meaning = format!("it needs {}", need.what);
    Some(numbered(
        RECOVERY_ACTION,
        &meaning,
        need.severity,
        need.remedy,
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_number_has_two_rows() {
        for xid in 0..=u8::MAX {
            let rows = XIDS.iter().filter(|(numbers, ..)| numbers.contains(&xid));
            assert!(rows.count() <= 1, "{xid}");
        }
    }
}
