//! The handed-over state, read from any bytes. A target in fuzz/ calls this too.

use std::io::Write;

use super::state::{State, memory_file};
use crate::discovery::Answers;
use crate::proxy::SavedConnection;

/// Returns whether it was read. A refusal never quotes the state, which may hold passwords.
pub fn any_state(bytes: &[u8]) -> bool {
    let mut file = memory_file().unwrap();
    file.write_all(bytes).unwrap();
    match State::<SavedConnection>::read(file) {
        Ok(state) => {
            // What the new binary has learned must be fit for the one after it.
            rmp_serde::to_vec_named(&state.pools).unwrap();
            drop(Answers::from(state.answers));
            true
        }
        Err(error) => {
            let messages = [
                "it has another version",
                "it is damaged",
                "failed to fill whole buffer",
            ];
            assert!(messages.contains(&&*error.to_string()), "{error}");
            false
        }
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_state_that_declares_gigabytes_or_nests_deeply_is_refused() {
    let huge_text = b"\x81\xa6config\xdb\xff\xff\xff\xff".to_vec();
    let huge_list = b"\x81\xabconnections\xdd\xff\xff\xff\xff".to_vec();
    let nested = [b"\x81\xa5other".to_vec(), vec![0x91; 100_000]].concat();
    for body in [huge_text, huge_list, nested] {
        assert!(!any_state(
            &[&b"hrw-proxy hand-over 1\n"[..], &body].concat()
        ));
    }
}
