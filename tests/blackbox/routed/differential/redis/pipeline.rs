//! Making random pipelines of Redis commands.

use std::collections::BTreeSet;

use hrw_proxy::protocol::routing_key;

use super::table::Table;
use super::value::{array, inline};
use crate::rig::seeded_bytes;
use crate::routed::differential::Client;
use crate::routed::differential::template::{Template, damage, one_in, pick};

const SCRIPTS: [&str; 5] = [
    "return redis.call('GET', KEYS[1])",
    "return {KEYS, ARGV, {{1, {}}, false}, redis.call('INCR', KEYS[#KEYS])}",
    "return redis.error_reply('NOSPACE')",
    "redis.setresp(3) return {{map = {a = {set = {b = true}}}}, {double = 1.5}, true, {big_number = '7'}}",
    "this is not Lua",
];
/// Only `SCRIPT LOAD` is given this one, so no `EVAL` decides whether it is known.
const LOADED: &str = "return redis.call('STRLEN', KEYS[1])";
const LOADED_SHA: &str = "bd073fcdc117441586925b65a5c9230a1ea9fe42";
const LIBRARY: &str = "#!lua name=shelf\nredis.register_function{function_name = 'fetch', \
    flags = {'no-writes'}, callback = function(keys) return redis.call('GET', keys[1]) end}";
const KEY_KINDS: [&str; 9] = ["s", "l", "h", "e", "z", "x", "g", "p", "a"];
/// Each makes a server hang up, once it has answered. All but the first two are protocol errors.
const ENDINGS: [&str; 7] = [
    "QUIT\r\n",
    "*2\r\n$4\r\nquit\r\n$1\r\nx\r\n",
    "*x\r\n",
    "*1\r\n$-1\r\n",
    "*2\r\n$3\r\nGET\r\n:1\r\n",
    "*1\r\n$9999999999\r\n",
    "GET \"a\r\n",
];

pub struct Command {
    pub template: Template,
    pub words: Vec<Vec<u8>>,
    /// How many routing keys it has is not known once it is damaged.
    pub routing_keys: Option<BTreeSet<Vec<u8>>>,
    pub bytes: Vec<u8>,
}

impl Command {
    pub fn is(&self, name: &str) -> bool {
        self.words[0].eq_ignore_ascii_case(name.as_bytes())
    }
}

/// The patterns of the commands that this server has.
pub fn templates(server: &Table) -> Vec<Template> {
    let (mut templates, proxy) = (
        Template::read_all(include_str!("commands.txt")),
        Table::of_proxy(),
    );
    templates.retain_mut(|template| {
        let words: Vec<_> = template.text.split(' ').collect();
        let row = server.find(&words);
        // The proxy would queue a number of arguments that only another version takes, and the
        // transaction would fail at EXEC instead.
        template.may_be_damaged &=
            row.map(|row| row.arity) == proxy.find(&words).map(|row| row.arity);
        row.is_some() || template.section == "unshared"
    });
    templates
}

pub struct Maker<'a> {
    pub client: &'a mut Client,
    pub templates: &'a [Template],
    /// The hash tag that keys are given for now.
    pub tag: Option<usize>,
}

impl Maker<'_> {
    /// The commands of one connection, and what ends it.
    pub fn pipeline(&mut self) -> (Vec<Command>, &'static str) {
        let mut commands = Vec::new();
        for _ in 0..self.client.rng.usize(1..80) {
            let rng = &mut self.client.rng;
            self.tag = (!one_in(rng, 3)).then(|| rng.usize(..2));
            match one_in(rng, 10) {
                true => self.transaction(&mut commands),
                false => commands.push(self.any_command()),
            }
        }
        // Redis 8.8 never answers a protocol error that it read while a command was blocked.
        let blocks = |text: &str| text.contains("0.002") || text.contains("BLOCK");
        let endings = match commands.iter().any(|command| blocks(command.template.text)) {
            true => &ENDINGS[..2],
            false => &ENDINGS,
        };
        (commands, pick(&mut self.client.rng, endings))
    }

    fn transaction(&mut self, commands: &mut Vec<Command>) {
        let fixed = |line| Template::new("connection", line);
        if one_in(&mut self.client.rng, 3) {
            commands.push(self.command(fixed("WATCH $s |$s")));
            commands.push(self.command(Template::new("keyed", "SET,$s,$v|GET,$s")));
        }
        commands.push(self.command(fixed("MULTI")));
        for _ in 0..self.client.rng.usize(..7) {
            commands.push(self.any_command());
        }
        commands.push(self.command(fixed("EXEC|EXEC|EXEC|EXEC|EXEC|DISCARD")));
    }

    fn any_command(&mut self) -> Command {
        let rng = &mut self.client.rng;
        let section = match rng.usize(..200) {
            0 => "unshared",
            1..8 => "keyless",
            8..18 => "connection",
            18..30 if self.client.is_alone => "pool",
            _ => "keyed",
        };
        let template = Template::choose(self.templates, section, rng);
        self.command(template)
    }

    fn command(&mut self, template: Template) -> Command {
        let (mut words, routing_keys) = self.fill(template);
        let rng = &mut self.client.rng;
        let is_damaged = template.may_be_damaged && one_in(rng, 20);
        if is_damaged {
            damage(&mut words, self.client.is_alone, rng);
        }
        if rng.bool() {
            words[0].make_ascii_lowercase();
        }
        let bytes = match rng.usize(..30) {
            0..5 if words.iter().all(|word| word.len() < 1000) => {
                [inline(&words), pick(rng, &["\r\n", "\n", " \r\n"]).into()].concat()
            }
            5 => [
                pick(rng, &["\r\n", "*0\r\n", "*-1\r\n"]).into(),
                array(&words),
            ]
            .concat(),
            _ => array(&words),
        };
        Command {
            template,
            words,
            routing_keys: (!is_damaged).then_some(routing_keys),
            bytes,
        }
    }

    /// The words of a command, and the routing keys of those that stand for keys.
    pub fn fill(&mut self, template: Template) -> (Vec<Vec<u8>>, BTreeSet<Vec<u8>>) {
        let (mut words, mut routing_keys) = (Vec::new(), BTreeSet::new());
        for word in template.words(&mut self.client.rng) {
            let key = word.strip_prefix('$').and_then(|kind| self.key(kind));
            routing_keys.extend(key.as_deref().map(|key| routing_key(key).to_vec()));
            words.push(key.unwrap_or_else(|| self.other_word(word)));
        }
        (words, routing_keys)
    }

    fn key(&mut self, kind: &str) -> Option<Vec<u8>> {
        let Client { rng, name, .. } = self.client;
        let kind = match kind {
            "t" | "none" => kind,
            "pattern" => "s*",
            "k" => pick(rng, &KEY_KINDS),
            _ if !KEY_KINDS.contains(&kind) => return None,
            _ if one_in(rng, 25) => pick(rng, &KEY_KINDS),
            _ => kind,
        };
        let key = match (self.tag, rng.usize(..6)) {
            (Some(tag), number) => format!("{{{name}/{tag}}}{kind}{}", number % 2),
            (None, 0) => format!("{{}}{{{name}/0}}{kind}"),
            (None, 1) => format!("{name} \0\r\n{{{kind}"),
            (None, number) => format!("{name}:{kind}{number}"),
        };
        Some(key.into())
    }

    fn other_word(&mut self, word: &str) -> Vec<u8> {
        let rng = &mut self.client.rng;
        match word {
            "$v" => match rng.usize(..400) {
                // This one is too large to share a link.
                0 => seeded_bytes(rng.u64(..), 1_100_000),
                1..12 => seeded_bytes(rng.u64(..), rng.usize(..70_000)),
                _ => pick(
                    rng,
                    &["", "7", "text", "\r\n+OK\r\n", "*1\r\n$4\r\nQUIT\r\n"],
                )
                .into(),
            },
            "$m" => pick(rng, &["a", "b", "c", "1", "", "two words", "\"\n\0"]).into(),
            "$n" => rng.i32(-2..6).to_string().into(),
            "$i" => format!("{}-{}", rng.u8(..9), rng.u8(..2)).into(),
            "$script" => pick(rng, &SCRIPTS).into(),
            "$loaded" => LOADED.into(),
            "$sha" => LOADED_SHA.into(),
            "$library" => LIBRARY.into(),
            word => word.into(),
        }
    }
}
