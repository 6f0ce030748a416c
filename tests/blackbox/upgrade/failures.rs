//! A new binary that cannot start costs nothing, and no signal is lost or fatal.

use std::net::TcpListener;

use super::*;

#[test]
fn the_old_binary_serves_on_with_its_connections_if_the_new_one_cannot_start() {
    let (backend, cache, installed) = (Mock::named("a"), Cache::redis(), Installed::new());
    let routed = free_address();
    let with_routed = |config: Config| {
        format!(
            "{config}[[listener]]\naddress = '{routed}'\npool = 'routed'\nkey = 'request'\n\
             [pool.routed]\nmode = 'pinned'\nprotocol = 'redis'\nbackends = [{{ address = '{}' }}]",
            cache.address
        )
    };
    let config = Config::pinned().backend("a", backend.address);
    let proxy = installed.launch(with_routed(config.clone())).start();
    let (mut held, mut redis) = (proxy.greeted("key").0, RedisClient(connect(routed)));
    redis.call("MULTI");
    let mut failures = 0;
    let mut expect_failure = |cause: &str| {
        let line = proxy.try_upgrade().unwrap_err();
        assert!(line.contains(cause), "{line}");
        held.expect_echo();
        assert_eq!(redis.call("INCR count").unwrap(), "QUEUED");
        assert_eq!(proxy.backend_of("key"), "a");
        failures += 1;
        proxy.wait_for_metric("hrw_upgrade_failures_total", &[], failures.into());
    };

    let taken = TcpListener::bind(free_address()).unwrap();
    let taken_port = format!("address = '{}'", taken.local_addr().unwrap());
    for (file, cause) in [
        (config.clone().pool("epsilom = 1"), "epsilom"),
        (config.clone().set("admin", taken_port), "cannot listen"),
        (
            config.clone().set("log", "access = '$DIR/no/log'"),
            "access log",
        ),
    ] {
        proxy.rewrite(with_routed(file));
        expect_failure(cause);
    }
    proxy.rewrite(with_routed(config));
    fs::remove_file(installed.path()).unwrap();
    expect_failure("cannot run");
    for name in ["false", "true"] {
        installed.link(program(name));
        expect_failure("ended before it was ready");
    }
    // The second check comes when the connections are paused.
    let second_check = "[[ $HRW_HANDOVER == check* && -e $0.tried ]] && rm $0.tried &&";
    for (script, cause) in [
        ("(($#)) && kill -KILL $$".into(), "SIGKILL"),
        (
            "(($#)) && touch $0".into(),
            "changed while it was being tried",
        ),
        (
            format!("{second_check} exit 2\ntouch $0.tried"),
            "cannot read the state",
        ),
        (
            "(($#)) || exit 2\nexit 1".into(),
            "ended before it was ready",
        ),
    ] {
        installed.script(&script);
        expect_failure(cause);
    }

    installed.this_build();
    proxy.upgrade();
    held.expect_echo();
    redis.0.send("EXEC\r\n");
    assert_eq!(redis.0.line(), format!("*{failures}"));
}

#[test]
fn clients_are_served_while_a_new_binary_hangs_and_a_stop_ends_it() {
    for step in ["check", "rehearse"] {
        let (backend, installed) = (Mock::named("a"), Installed::new());
        let proxy = installed
            .launch(Config::pinned().backend("a", backend.address))
            .start();
        installed.script(&format!(
            "[[ $HRW_HANDOVER == {step}* ]] && echo $$ >$0.pid && exec sleep 20"
        ));
        proxy.signal(Signal::USR2);
        let pid: u32 = eventually_some("the new binary starts", || {
            let text = fs::read_to_string(installed.path().with_extension("pid")).ok()?;
            text.trim().parse().ok()
        });
        assert_eq!(proxy.backend_of("key"), "a");
        proxy.signal(Signal::TERM);
        assert!(proxy.wait_for_exit().success());
        eventually("the new binary is killed", || {
            let status = fs::read_to_string(format!("/proc/{pid}/status"));
            status
                .ok()
                .is_none_or(|status| status.contains("State:\tZ"))
        });
    }
}

#[test]
fn signals_between_the_two_binaries_are_acted_on_by_the_new_one() {
    let (backend, installed) = (Mock::named("a"), Installed::new());
    let config = Config::bounded().process("drain_timeout = '1h'");
    let proxy = installed
        .launch(config.backend("a", backend.address))
        .start();
    let (mut held, _) = proxy.greeted("key");
    let send = |signals| {
        format!("[[ $HRW_HANDOVER == resume* ]] && for it in {signals}; do kill -$it $$; done")
    };
    installed.script(&send("HUP USR1"));
    proxy.upgrade();
    proxy.wait_for_log("reloaded");
    installed.script(&send("TERM"));
    proxy.upgrade();
    proxy.wait_for_log("draining");
    held.expect_echo();
    drop(held);
    assert!(proxy.wait_for_exit().success());
}

#[test]
fn a_file_that_breaks_after_the_rehearsal_leaves_the_last_good_configuration() {
    let (backend, installed) = (Mock::named("a"), Installed::new());
    let proxy = installed
        .launch(Config::pinned().backend("a", backend.address))
        .start();
    let (mut held, _) = proxy.greeted("key");
    installed.script("[[ $HRW_HANDOVER == resume* ]] && echo broken >$3");
    proxy.upgrade();
    held.expect_echo();
    assert_eq!(proxy.metric("hrw_config_last_reload_successful", &[]), 0.0);
}

#[test]
fn a_damaged_state_is_refused_without_a_panic() {
    let (backend, installed) = (Mock::named("a"), Installed::new());
    let proxy = installed
        .launch(Config::pinned().backend("a", backend.address))
        .start();
    let _held = proxy.greeted("key");
    installed.script("[[ $HRW_HANDOVER == resume* ]] && cat /dev/fd/${HRW_HANDOVER#*:} >$0.state");
    proxy.upgrade();
    let path = installed.path().with_extension("state");
    let (state, mut rng) = (fs::read(&path).unwrap(), fastrand::Rng::with_seed(1));
    let check = |bytes: &[u8]| {
        fs::write(&path, bytes).unwrap();
        let mut shell = Command::new("bash");
        shell.args(["-c", "HRW_HANDOVER=check:3 exec $0 3<$1"]);
        run(shell.arg(binary().get_program()).arg(&path))
            .status
            .code()
    };
    assert_eq!(check(&state), Some(0));
    assert_eq!(
        check(&[b"hrw-proxy hand-over 2", &state[21..]].concat()),
        Some(2)
    );
    for _ in 0..40 {
        assert_eq!(check(&state[..rng.usize(..state.len())]), Some(2));
        let mut damaged = state.clone();
        damaged[rng.usize(..state.len())] = rng.u8(..);
        assert!(matches!(check(&damaged), Some(0 | 2)));
    }
}
