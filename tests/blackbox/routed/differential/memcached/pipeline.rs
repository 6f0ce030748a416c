//! Making random pipelines of memcached requests.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use crate::routed::differential::Client;
use crate::routed::differential::pair::Routing;
use crate::routed::differential::template::{Template, damage, one_in, pick};

/// Over the limit that the rig gives memcached.
const TOO_LARGE_BYTES: usize = 2_200_000;

pub struct Request {
    pub template: Template,
    pub bytes: Vec<u8>,
}

pub fn pipeline(client: &mut Client, templates: &[Template], routing: Routing) -> Vec<Request> {
    let count = client.rng.usize(1..100);
    let request = |_| {
        let section = match client.rng.usize(..200) {
            0 => "unshared",
            1 if routing != Routing::ByConnection => "long",
            2..10 => "invalid",
            10..14 if client.is_alone => "pool",
            _ => "keyed",
        };
        let template = Template::choose(templates, section, &mut client.rng);
        let bytes = fill(client, template);
        Request { template, bytes }
    };
    (0..count).map(request).collect()
}

fn fill(client: &mut Client, template: Template) -> Vec<u8> {
    let (mut words, mut data) = (Vec::<Vec<u8>>::new(), Vec::new());
    let is_damaged = template.may_be_damaged && one_in(&mut client.rng, 25);
    for word in template.words(&mut client.rng) {
        let rng = &mut client.rng;
        let word = match word {
            "$k" => key(client),
            "$w" => format!("{}:w{}", client.name, rng.u8(..4)),
            "$b" => BASE64_STANDARD.encode(key(client)),
            "$long" => "k".repeat(251),
            "$many" => {
                let keys: Vec<_> = (0..rng.usize(1..300)).map(|_| key(client)).collect();
                keys.join(" ")
            }
            "$f" => rng.u32(..3).to_string(),
            "$e" => pick(rng, &["0", "0", "0", "9000", "2100000000", "-1"]).into(),
            "$length" => {
                // If the line is refused, the data is read as lines, which must be short.
                let is_valid = !is_damaged && template.section == "keyed" && words[1].len() <= 250;
                let value = value(client, is_valid);
                let ending = match one_in(&mut client.rng, 30) {
                    true => pick(&mut client.rng, &["x\r\n", "xyz\r\n", "\n\n"]),
                    false => "\r\n",
                };
                data = [&value, ending].concat().into();
                value.len().to_string()
            }
            word => word.into(),
        };
        words.push(word.into());
    }
    let rng = &mut client.rng;
    if is_damaged {
        damage(&mut words, client.is_alone, rng);
        // Another word may have become the length, and must not take the next request for data.
        if !data.is_empty() {
            data.extend(b"mn\r\n".repeat(2));
        }
    }
    let start = if one_in(rng, 30) && words[0] != b"get" {
        " "
    } else {
        ""
    };
    let space = if one_in(rng, 30) { "  " } else { " " };
    let end = pick(rng, &["\r\n", "\r\n", "\r\n", "\r\n", "\n", " \r\n"]);
    [
        start.as_bytes(),
        &words.join(space.as_bytes()),
        end.as_bytes(),
        &data,
    ]
    .concat()
}

fn key(client: &mut Client) -> String {
    let (name, number) = (&client.name, client.rng.usize(..16));
    match number {
        0 => format!("{name:k<250}"),
        1 => format!("{name}\té"),
        2..6 => format!("{{{name}}}{number}"),
        _ => format!("{name}:{number}"),
    }
}

fn value(client: &mut Client, may_be_large: bool) -> String {
    let rng = &mut client.rng;
    match rng.usize(..300) {
        0 if may_be_large => "v".repeat(TOO_LARGE_BYTES),
        1..8 if may_be_large => "123456789x".repeat(rng.usize(..7000)),
        _ => pick(
            rng,
            &["", "7", "41", "text", "END\r\nVERSION 1", "mn\r\nEN"],
        )
        .into(),
    }
}
