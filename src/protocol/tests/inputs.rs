//! Ways to cut and to damage input.

/// `bytes` in two pieces, in every way, and then a byte at a time.
pub fn every_cut(bytes: &[u8]) -> impl Iterator<Item = Vec<&[u8]>> {
    let halves = (1..bytes.len()).map(|at| vec![&bytes[..at], &bytes[at..]]);
    halves.chain([bytes.chunks(1).collect()])
}

/// `valid` with a few of its bytes changed, added or removed, which gets further than noise does.
pub fn damaged(valid: &[u8], rng: &mut fastrand::Rng) -> Vec<u8> {
    let mut bytes = valid.to_vec();
    for _ in 0..rng.usize(1..6) {
        let at = rng.usize(..bytes.len());
        match rng.usize(..5) {
            0 => bytes[at] = rng.u8(..),
            1 => bytes[at] = *rng.choice(b"\r\n\0 -*$%|>\"'\\0129").unwrap(),
            2 => drop(bytes.splice(at..at, *b"9223372036854775807")),
            3 => drop(bytes.splice(at..at + 1, *b"2147483647")),
            _ => drop(bytes.remove(at)),
        }
    }
    bytes
}

pub fn noise(rng: &mut fastrand::Rng) -> Vec<u8> {
    (0..rng.usize(1..200)).map(|_| rng.u8(..)).collect()
}
