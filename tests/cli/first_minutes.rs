//! What a new user tries first.

use crate::support::pty::Terminal;
use crate::support::*;

#[test]
fn the_words_of_other_monitors_get_a_pointer() {
    for (typed, ours) in [
        ("top", "gpuwho -r"),
        ("watch", "gpuwho -r"),
        ("-l", "gpuwho -r"),
        ("-i 0", "--gpu"),
        ("--usr alice", "--user"),
    ] {
        let ran = gpuwho(typed).ran();
        assert_eq!(ran.status, 2);
        assert_contains(ran.err, &format!("did you mean '{ours}'?"));
    }
}
