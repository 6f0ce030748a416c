//! Checks the recorded history of one key against a register.
//!
//! Every write stores a value of its own, so each read names the write that it saw. A write and its reads
//! must take effect together, with nothing between them. So a history is linearizable unless a read
//! precedes its write, or each of two such groups has a call that precedes one of the other's. Removals
//! all leave the same nothing, so a miss needs only some removal that it could have seen.

use std::collections::HashMap;

/// Times are in microseconds.
#[derive(Clone, Debug)]
pub struct Call {
    pub is_write: bool,
    /// `None` is a removal or a miss.
    pub value: Option<String>,
    pub sent: i64,
    pub answered: i64,
}

/// The calls of one pipeline, in the order sent.
pub type Pipeline = Vec<Call>;

/// A write and the reads that saw it.
#[derive(Clone, Copy, Debug)]
struct Group {
    write_sent: i64,
    first_answered: i64,
    last_sent: i64,
}

impl Group {
    fn of(call: &Call) -> Self {
        Self {
            write_sent: call.sent,
            first_answered: call.answered,
            last_sent: call.sent,
        }
    }

    fn precedes(self, other: Self) -> bool {
        self.first_answered < other.last_sent
    }
}

/// The key must be absent at first. A read may see what was there `staleness` before it was sent.
pub fn check(history: &[Pipeline], staleness: i64) -> Result<(), String> {
    let calls = || history.iter().flatten();
    let mut groups: HashMap<&str, Group> = HashMap::new();
    let mut removals = vec![Group {
        write_sent: i64::MIN,
        first_answered: i64::MIN,
        last_sent: i64::MIN,
    }];
    for write in calls().filter(|call| call.is_write) {
        match &write.value {
            Some(value) => assert!(groups.insert(value, Group::of(write)).is_none()),
            None => removals.push(Group::of(write)),
        }
    }
    for read in calls().filter(|call| !call.is_write) {
        let Some(value) = &read.value else { continue };
        let group =
            (groups.get_mut(value.as_str())).filter(|group| group.write_sent <= read.answered);
        let group = group.ok_or_else(|| format!("{read:?} saw what had not been written"))?;
        group.first_answered = group.first_answered.min(read.answered);
        group.last_sent = group.last_sent.max(read.sent - staleness);
    }
    for (value, group) in &groups {
        let others = groups.iter().filter(|(other, _)| *other != value);
        let mut others = (others.map(|(_, other)| other)).chain(&removals);
        if let Some(other) = others.find(|other| group.precedes(**other) && other.precedes(*group))
        {
            return Err(format!(
                "{value}, {group:?}, outlived a later write, {other:?}"
            ));
        }
    }
    for miss in calls().filter(|call| !call.is_write && call.value.is_none()) {
        let earlier =
            (groups.values()).filter(|group| group.first_answered < miss.sent - staleness);
        let present_at = earlier
            .map(|group| group.last_sent)
            .max()
            .unwrap_or(i64::MIN);
        let explains = |removal: &Group| {
            removal.write_sent <= miss.answered && removal.first_answered >= present_at
        };
        if !removals.iter().any(explains) {
            return Err(format!("{miss:?} missed a value that nothing had removed"));
        }
    }
    for pipeline in history {
        check_order(pipeline, &groups)?;
        if staleness == 0 {
            check_reads_go_forward(pipeline, &groups)?;
        }
    }
    Ok(())
}

fn check_reads_go_forward(pipeline: &[Call], groups: &HashMap<&str, Group>) -> Result<(), String> {
    let hits = pipeline.iter().filter(|call| !call.is_write);
    let mut values: Vec<_> = hits.filter_map(|call| call.value.as_deref()).collect();
    values.dedup();
    for (place, pair) in values.windows(2).enumerate() {
        if values[..place].contains(&pair[1]) || groups[pair[1]].precedes(groups[pair[0]]) {
            return Err(format!("a pipeline's reads went back in time: {values:?}"));
        }
    }
    Ok(())
}

/// A pipeline's calls overlap in time, yet its reads must keep their places among its writes.
fn check_order(pipeline: &[Call], groups: &HashMap<&str, Group>) -> Result<(), String> {
    let group = |call: &Call| match &call.value {
        Some(value) => Some(groups[value.as_str()]),
        None => call.is_write.then(|| Group::of(call)),
    };
    for (place, write) in pipeline
        .iter()
        .enumerate()
        .filter(|(_, call)| call.is_write)
    {
        let (before, after) = (&pipeline[..place], &pipeline[place + 1..]);
        let seen_before = |value: &Option<String>| {
            value.is_some() && before.iter().any(|call| call.value == *value)
        };
        if seen_before(&write.value) {
            return Err(format!("a read fell behind its client's {write:?}"));
        }
        for read in after
            .iter()
            .filter(|call| !call.is_write && call.value != write.value)
        {
            let is_older =
                (group(read).zip(group(write))).is_some_and(|(seen, own)| seen.precedes(own));
            if is_older || seen_before(&read.value) {
                return Err(format!("{read:?} overtook its client's {write:?}"));
            }
        }
    }
    Ok(())
}

/// Pipelines are separated by commas. A call is `w` or `r`, a value or `-`, and when it was sent and answered.
fn history(text: &str) -> Vec<Pipeline> {
    let call = |text: &str| {
        let words: Vec<_> = text.split_whitespace().collect();
        Call {
            is_write: words[0] == "w",
            value: (words[1] != "-").then(|| words[1].to_owned()),
            sent: words[2].parse().unwrap(),
            answered: words[3].parse().unwrap(),
        }
    };
    (text
        .split(',')
        .map(|pipeline| pipeline.split('+').map(call).collect()))
    .collect()
}

#[test]
fn passes_what_one_server_could_have_answered() {
    for (text, staleness) in [
        ("r - 0 1, w a 2 3, r a 4 5, w - 6 7, r - 8 9", 0),
        ("w a 0 1, w b 2 9, r a 3 4, r b 5 6", 0),
        ("w a 0 5, w b 0 5, r b 1 2, r a 6 7", 0),
        ("w a 0 1, r a 2 5 + w b 2 5 + r c 2 5, w c 3 4", 0),
        ("w a 0 1, w b 2 3, r b 4 5, r a 13 14", 10),
    ] {
        assert_eq!(check(&history(text), staleness), Ok(()), "{text}");
    }
}

#[test]
fn catches_each_kind_of_violation() {
    for (text, staleness, words) in [
        ("r a 0 1, w a 2 3", 0, "not been written"),
        ("w a 0 1, w b 2 3, r a 4 5", 0, "outlived"),
        ("w a 0 1, w b 2 9, r b 3 4, r a 5 6", 0, "outlived"),
        ("w a 0 1, w - 2 3, r a 4 5", 0, "outlived"),
        ("w a 0 1, w b 2 3, r a 14 15", 10, "outlived"),
        ("w - 0 1, w a 2 3, r - 4 5", 0, "nothing had removed"),
        ("w a 0 1, w b 2 5, r b 3 4 + r a 3 4", 0, "back in time"),
        ("r a 0 1 + w a 0 1", 0, "fell behind"),
        ("w a 0 1, w b 2 3 + r a 2 3", 10, "overtook"),
        ("w a 0 9, r a 2 3 + w b 2 3 + r a 2 3", 0, "overtook"),
    ] {
        let error = check(&history(text), staleness).expect_err(text);
        assert!(error.contains(words), "{text}: {error}");
    }
}
