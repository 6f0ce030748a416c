//! Three hosts in a row, and the faults between them.
//!
//! ```text
//! clients 10.0.1.2 ── 10.0.1.1 proxy 10.0.2.1 ── 10.0.2.2 backends
//! ```

use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4};

use crate::host::Host;
use crate::rig::{Config, Launch, Mock, Proxy, eventually};

const LISTEN: SocketAddr = address([10, 0, 1, 1], 7400);
const ADMIN: SocketAddr = address([10, 0, 1, 1], 9400);
pub const BACKEND_A: SocketAddr = address([10, 0, 2, 2], 7001);
pub const BACKEND_B: SocketAddr = address([10, 0, 2, 2], 7002);

const fn address(ip: [u8; 4], port: u16) -> SocketAddr {
    SocketAddr::V4(SocketAddrV4::new(Ipv4Addr::from_octets(ip), port))
}

pub struct Lab {
    clients: Host,
    pub proxy: Host,
    pub backends: Host,
}

impl Lab {
    /// Leaves the calling thread on the clients' host.
    pub fn new() -> Self {
        let lab = Self {
            clients: Host::new(),
            proxy: Host::new(),
            backends: Host::new(),
        };
        lab.proxy.link(&lab.clients, "front", "10.0.1");
        lab.proxy.link(&lab.backends, "back", "10.0.2");
        lab.nft("add table inet faults");
        // On the way in, because a drop on the way out is reported to the sender's TCP.
        lab.nft("add chain inet faults input { type filter hook input priority 0 ; }");
        lab.nft("add counter inet faults dropped");
        lab.clients.enter();
        lab
    }

    pub fn start_proxy(&self, config: &Config) -> Proxy {
        let launch = || Launch::config(config).listen(LISTEN).admin(ADMIN).spawn();
        let proxy = self.proxy.within(launch);
        proxy.wait_until_ready();
        proxy
    }

    /// A [`Mock::named`] on the backends' host.
    pub fn start_backend(&self, name: &str, address: SocketAddr) -> Mock {
        self.backends.within(|| Mock::named_at(address, name))
    }

    /// Drops the packets to and from a server's port that match an nftables expression.
    pub fn drop_packets(&self, server: SocketAddr, matching: &str) {
        let port = server.port();
        let rules = ["dport", "sport"].map(|end| {
            format!(
                "add rule inet faults input tcp {end} {port} {matching} counter name dropped drop"
            )
        });
        self.nft(&rules.join(" ; "));
    }

    /// Lets nothing through to or from a server's port.
    pub fn partition(&self, server: SocketAddr) {
        self.drop_packets(server, "");
    }

    pub fn heal(&self) {
        self.nft("flush chain inet faults input");
    }

    /// Waits until at least this many packets have been dropped, which shows that a fault has bitten.
    #[track_caller]
    pub fn wait_for_drops(&self, packets: u64) {
        let dropped = |listing: &String| -> u64 {
            let mut words = listing
                .split_whitespace()
                .skip_while(|&word| word != "packets");
            words
                .nth(1)
                .and_then(|count| count.parse().ok())
                .expect("a packet count")
        };
        eventually("packets are dropped", || {
            self.nft("list counter inet faults dropped")
                .iter()
                .map(dropped)
                .sum::<u64>()
                >= packets
        });
    }

    fn nft(&self, command: &str) -> [String; 3] {
        [&self.clients, &self.proxy, &self.backends]
            .map(|host| host.execute(&format!("nft {command}")))
    }
}
