//! Placement in a client, with no proxy and no runtime.
//!
//! `cargo run --example placement --no-default-features`

use hrw_proxy::placement::{Balancer, Condition, KeyHash, Member, Mode, Ranking, Rules, Weight};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    // The same names and weights as in the proxy's configuration give the same homes.
    let members = vec![
        Member::new("cache-a", Weight::ONE),
        Member::new("cache-b", Weight::ONE),
        Member::new("cache-c", Weight::new(3.1)?),
    ];
    let ranking = Ranking::new(members.clone(), Vec::new())?;
    for key in ["user:42", "user:43", "user:44"] {
        let ranked = ranking.rank(KeyHash::of(key.as_bytes()));
        let names: Vec<_> = ranked
            .iter()
            .map(|place| &*members[place.index].name)
            .collect();
        println!("{key} prefers {}", names.join(", then "));
    }

    // A balancer adds the load bound, over the connections of this process.
    let mut balancer = Balancer::new(ranking, Rules::new(Mode::Bounded));
    let mut rng = fastrand::Rng::with_seed(1);
    let viral = KeyHash::of(b"user:42");
    let mut leases = Vec::new();
    for _ in 0..200 {
        leases.push(balancer.admit(viral, &[], &mut rng)?.lease);
    }
    for (index, member) in members.iter().enumerate() {
        let load = balancer.load(index);
        println!(
            "{} holds {} of 200, cap {}",
            member.name, load.active, load.cap
        );
    }
    for lease in leases {
        balancer.release(lease);
    }

    let home = balancer.ranking().home(viral).ok_or("no backends")?;
    balancer.set_condition(
        home,
        Condition {
            up: false,
            ..Condition::default()
        },
    );
    let admission = balancer.admit(viral, &[], &mut rng)?;
    println!(
        "with its home down, user:42 goes to {}",
        members[admission.index].name
    );
    balancer.release(admission.lease);
    Ok(())
}
