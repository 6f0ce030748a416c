//! Passing over backends that are down, and reporting what is written meanwhile.

use super::recorder::{Recorder, layout};
use super::text;
use crate::placement::KeyHash;
use crate::protocol::Protocol::{self, Memcached, Redis};
use crate::protocol::{Session, removal};

fn run(protocol: Protocol, input: &str) -> Recorder {
    let mut recorder = Recorder::new(1000, &[]);
    recorder.feed(&mut Session::new(protocol), &mut input.into());
    recorder
}

fn written(protocol: Protocol, input: &str) -> String {
    run(protocol, input).written.join(" ")
}

#[test]
fn a_key_goes_to_its_first_backend_that_is_not_skipped() {
    let (plain, partly, wholly) = (
        layout(&[]),
        layout(&[true, false, true]),
        layout(&[true; 3]),
    );
    for key in (0..100).map(|byte| KeyHash::of(&[byte])) {
        let order = plain
            .ranking()
            .rank(key)
            .into_iter()
            .map(|ranked| ranked.index);
        let above: Vec<_> = order.take_while(|&index| index != 1).collect();
        assert_eq!((partly.home(key), partly.passed_over(key)), (1, above));
        assert_eq!(
            (wholly.home(key), wholly.passed_over(key)),
            (plain.home(key), vec![])
        );
    }
    let stamps = [plain, layout(&[false; 3]), partly].map(|it| it.scan_order().fingerprint);
    assert!(stamps[0] == stamps[1] && stamps[0] != stamps[2]);
}

#[test]
fn redis_reports_the_keys_that_a_request_may_change() {
    let input = "GET x\nMGET x y\nSET a x\nMSET b x c x\nRENAME x y\nSORT {d} BY {d}* STORE {d}1\n\
        EVAL x 1 e x\nEVAL_RO x 1 x\nBLPOP f 0\nWATCH x\nUNWATCH\nMULTI\nINCR x\nDISCARD\n\
        MULTI\nGET x\nDEL g h\nEXEC\nMULTI\nINCR i\nEXEC\n";
    assert_eq!(written(Redis, input), "a b c {d} {d}1 e f g h i");
    assert_eq!(written(Redis, "FLUSHDB\nFLUSHALL\nDBSIZE\n"), "* *");
}

#[test]
fn memcached_reports_the_keys_that_a_request_may_change() {
    let input = format!(
        "get x\nmg x v\nme x\nset a 0 0 0\n\r\nms Yg== 0 b\n\r\ndelete c\nincr d 1\ntouch e 0\n\
         gat 0 f g\nmd h\nma i\nmg j N1\nmg k T1\ndelete {}\nset l 0 0 9999\n",
        "x".repeat(251)
    );
    assert_eq!(written(Memcached, &input), "a b c d e f g h i j k l");
    assert_eq!(written(Memcached, "flush_all\nverbosity 1\n"), "*");
}

#[test]
fn a_key_that_is_not_one_word_is_removed_in_base64() {
    for (protocol, key, expected) in [
        (Redis, "a b", r"*2\r\n$3\r\nDEL\r\n$3\r\na b\r\n"),
        (Memcached, "a\tb", r"delete a\tb"),
        (Memcached, "a b", "md YSBi b"),
        (Memcached, "\n", "md Cg== b"),
    ] {
        let mut buffer = b"earlier".to_vec();
        assert_eq!(
            text(removal(protocol, key.as_bytes(), &mut buffer).bytes()[0]),
            expected
        );
    }
}

#[test]
fn only_reads_of_one_key_without_side_effects_or_chance_are_shared() {
    let input = "GET a\nHGET b f\nMGET x hot y\nSRANDMEMBER x\nTTL x\nTOUCH x\nGETEX x\nEVAL_RO s 1 x\n\
        SINTER {x}1 {x}2\nSORT_RO {x} BY {x}*\nXREAD BLOCK 0 STREAMS x 0\nOBJECT FREQ x\nHSCAN x 0\n\
        MULTI\nGET x\nEXEC\nWATCH x\nGET x\nMGET x hot\nUNWATCH\nGET c\n";
    let shared = run(Redis, input).shared.into_iter();
    let words = |request: String| {
        request
            .split(r"\r\n")
            .skip(2)
            .step_by(2)
            .collect::<Vec<_>>()
            .join(" ")
    };
    assert_eq!(
        shared.map(words).collect::<Vec<_>>(),
        ["GET a", "HGET b f", "MGET hot", "GET c"]
    );
    let input =
        "get a b\ngat 0 x\nmg c v f\nmg x v T1\nmg x v N1\nmg x v R1\nmg x h\nmg x l\nme x\n";
    assert_eq!(run(Memcached, input).shared, ["a", "b", "mg c v f"]);
}
