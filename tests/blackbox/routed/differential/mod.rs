//! The same requests through the proxy and to one server.
