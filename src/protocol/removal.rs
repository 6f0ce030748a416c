//! Deleting one key on the proxy's own behalf.

use super::{Protocol, Request, memcached, redis};

/// The request that deletes `cache_key`, which a session gave to
/// [`will_write`](super::Dispatcher::will_write). It is written into `buffer`.
pub fn removal<'a>(protocol: Protocol, cache_key: &[u8], buffer: &'a mut Vec<u8>) -> Request<'a> {
    match protocol {
        Protocol::Redis => {
            *buffer = redis::command(&[b"DEL", cache_key]);
            Request::redis(buffer)
        }
        Protocol::Memcached => memcached::removal(cache_key, buffer),
    }
}

/// Whether the reply to a [`removal`] shows that the key is not there now.
pub fn is_removed(protocol: Protocol, reply: &[u8]) -> bool {
    match protocol {
        Protocol::Redis => matches!(reply, b":0\r\n" | b":1\r\n" | b"+OK\r\n"),
        Protocol::Memcached => matches!(
            reply,
            b"DELETED\r\n" | b"NOT_FOUND\r\n" | b"HD\r\n" | b"NF\r\n"
        ),
    }
}

/// For a Redis user that may not `DEL`: a `SET` of a value that has expired already.
pub fn overwrite<'a>(cache_key: &[u8], buffer: &'a mut Vec<u8>) -> Request<'a> {
    *buffer = redis::command(&[b"SET", cache_key, b"", b"PXAT", b"1"]);
    Request::redis(buffer)
}
