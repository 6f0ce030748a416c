//! A change of members in steps, with connections coming and going in between.

use std::collections::HashMap;

use hrw_proxy::placement::{
    Balancer, KeyHash, Member, Mode, Ranking, Reconfiguration, Rules, Weight,
};

fn some_members(rng: &mut fastrand::Rng) -> Ranking {
    let mut names = vec![rng.u8(20..23)];
    names.extend((0..20).filter(|_| rng.bool()));
    rng.shuffle(&mut names);
    let members = names
        .iter()
        .map(|name| Member::new(name.to_string(), Weight::ONE));
    Ranking::new(members.collect(), Vec::new()).unwrap()
}

#[test]
fn no_count_is_lost_whenever_connections_open_and_close() {
    let rules = Rules::new(Mode::Bounded);
    for seed in 0..20 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut balancer = Balancer::new(some_members(&mut rng), rules);
        let (mut open, mut counts) = (Vec::new(), HashMap::<String, u32>::new());
        for _ in 0..20 {
            let next =
                Reconfiguration::new(some_members(&mut rng), rules, balancer.tracked_backends());
            balancer.begin_reconfiguring(next);
            while balancer.continue_reconfiguring(rng.usize(..3)).is_none() {
                if open.is_empty() || rng.bool() {
                    let admission = balancer
                        .admit(KeyHash::of(&[rng.u8(..)]), &[], &mut rng)
                        .unwrap();
                    let name = balancer.ranking().members()[admission.index].name.clone();
                    *counts.entry(name.clone()).or_default() += 1;
                    open.push((name, admission.lease));
                } else {
                    let (name, lease) = open.swap_remove(rng.usize(..open.len()));
                    *counts.entry(name).or_default() -= 1;
                    balancer.release(lease);
                }
            }
            let members = balancer.ranking().members();
            for (index, member) in members.iter().enumerate() {
                let expected = counts.get(&member.name).copied().unwrap_or(0);
                assert_eq!(balancer.load(index).active, expected, "seed {seed}");
            }
            for (name, lease) in &open {
                let index = members.iter().position(|member| member.name == *name);
                assert_eq!(balancer.index_of(lease.backend()), index, "seed {seed}");
            }
        }
    }
}
