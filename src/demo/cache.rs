//! A toy cache that speaks memcached's `get`, `set`, `add`, `delete`, `version` and `quit`.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use ahash::AHashMap;
use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufStream};
use tokio::net::{TcpSocket, TcpStream};

const MAX_LINE_BYTES: u64 = 8 << 10;
const MAX_VALUE_BYTES: usize = 1 << 20;
const MAX_STORED_BYTES: usize = 32 << 20;
/// The protocol reads a longer expiry as a Unix time.
const LONGEST_RELATIVE_SECONDS: i64 = 30 * 24 * 3600;

struct Item {
    flags: u32,
    expires: i64,
    value: Vec<u8>,
}

#[derive(Default)]
struct Store {
    items: AHashMap<String, Arc<Item>>,
    written_bytes: usize,
    reads: u64,
}

impl Store {
    fn get(&self, key: &str) -> Option<Arc<Item>> {
        self.items
            .get(key)
            .filter(|item| item.expires > unix_seconds())
            .cloned()
    }

    /// Evicts everything at once, which is all that a demo needs to bound its memory.
    fn set(&mut self, key: &str, item: Item) {
        if self.written_bytes > MAX_STORED_BYTES {
            (self.items, self.written_bytes) = Default::default();
        }
        self.written_bytes += size_of::<Item>() + key.len() + item.value.len();
        self.items.insert(key.to_owned(), Arc::new(item));
    }
}

fn unix_seconds() -> i64 {
    let elapsed = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    elapsed.as_secs().cast_signed()
}

pub struct Cache {
    pub address: SocketAddr,
    store: Arc<Mutex<Store>>,
}

impl Cache {
    /// How many keys it has been asked for.
    pub fn reads(&self) -> u64 {
        self.store.lock().reads
    }
}

/// Serves on a free loopback port for as long as the runtime lives.
pub async fn start(name: &'static str) -> io::Result<Cache> {
    let socket = TcpSocket::new_v4()?;
    socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
    let listener = socket.listen(1024)?;
    let address = listener.local_addr()?;
    let store = Arc::<Mutex<Store>>::default();
    let cache = Cache {
        address,
        store: Arc::clone(&store),
    };
    tokio::spawn(async move {
        loop {
            match listener.accept().await {
                Ok((stream, _)) => drop(tokio::spawn(serve(name, Arc::clone(&store), stream))),
                // Out of descriptors, most likely. Some will be freed.
                Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
            }
        }
    });
    Ok(cache)
}

async fn serve(name: &str, store: Arc<Mutex<Store>>, stream: TcpStream) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let mut stream = BufStream::new(stream);
    loop {
        let mut line = String::new();
        (&mut stream)
            .take(MAX_LINE_BYTES)
            .read_line(&mut line)
            .await?;
        if !line.ends_with('\n') {
            return Ok(());
        }
        let mut words: Vec<_> = line.split_ascii_whitespace().collect();
        let quiet =
            words.first() != Some(&"get") && words.pop_if(|word| *word == "noreply").is_some();
        let reply = match words[..] {
            ["get", ref keys @ ..] if !keys.is_empty() => {
                store.lock().reads += keys.len() as u64;
                for key in keys {
                    let item = store.lock().get(key);
                    if let Some(Item { flags, value, .. }) = item.as_deref() {
                        let head = format!("VALUE {key} {flags} {}\r\n", value.len());
                        stream
                            .write_all(&[head.as_bytes(), value, b"\r\n"].concat())
                            .await?;
                    }
                }
                "END"
            }
            [verb @ ("set" | "add"), key, flags, expiry, length] => {
                let Some(item) = read_item(&mut stream, flags, expiry, length).await else {
                    stream
                        .write_all(b"CLIENT_ERROR bad item, or one over 1 MiB\r\n")
                        .await?;
                    return stream.flush().await;
                };
                let mut store = store.lock();
                if verb == "add" && store.get(key).is_some() {
                    "NOT_STORED"
                } else {
                    store.set(key, item);
                    "STORED"
                }
            }
            ["delete", key] => match store.lock().items.remove(key) {
                Some(item) if item.expires > unix_seconds() => "DELETED",
                _ => "NOT_FOUND",
            },
            // The name tells a client where the proxy has put it.
            ["version"] => &format!("VERSION 1.6.0-demo {name}"),
            ["quit"] => return Ok(()),
            _ => "ERROR",
        };
        if !quiet {
            stream.write_all(format!("{reply}\r\n").as_bytes()).await?;
            stream.flush().await?;
        }
    }
}

async fn read_item(
    stream: &mut BufStream<TcpStream>,
    flags: &str,
    expiry: &str,
    length: &str,
) -> Option<Item> {
    let flags = flags.parse().ok()?;
    let expires = match expiry.parse().ok()? {
        0 => i64::MAX,
        seconds @ 1..=LONGEST_RELATIVE_SECONDS => unix_seconds() + seconds,
        moment => moment,
    };
    let length = (length.parse().ok()).filter(|&length| length <= MAX_VALUE_BYTES)?;
    let (mut value, mut rest) = (vec![0; length], String::new());
    stream.read_exact(&mut value).await.ok()?;
    // A bare LF passes too, for someone typing into `nc`.
    stream.take(2).read_line(&mut rest).await.ok()?;
    matches!(&*rest, "\r\n" | "\n").then_some(Item {
        flags,
        expires,
        value,
    })
}
