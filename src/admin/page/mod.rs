//! The status page's files, built into the binary.

/// The page may load its own files and ask its own port, and nothing else. With Trusted Types on and
/// no policy, the browser refuses to turn any string into markup.
pub const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

const SCRIPT: &str = "text/javascript; charset=utf-8";

/// The type and content of the file at `path`.
pub fn file(path: &str) -> Option<(&'static str, &'static str)> {
    Some(match path {
        "/" => ("text/html; charset=utf-8", include_str!("index.html")),
        "/page/style.css" => ("text/css; charset=utf-8", include_str!("style.css")),
        "/page/icon.svg" => ("image/svg+xml", include_str!("icon.svg")),
        "/page/chart.js" => (SCRIPT, include_str!("chart.js")),
        "/page/dom.js" => (SCRIPT, include_str!("dom.js")),
        "/page/figures.js" => (SCRIPT, include_str!("figures.js")),
        "/page/main.js" => (SCRIPT, include_str!("main.js")),
        "/page/overview.js" => (SCRIPT, include_str!("overview.js")),
        "/page/pool.js" => (SCRIPT, include_str!("pool.js")),
        "/page/problems.js" => (SCRIPT, include_str!("problems.js")),
        "/page/tiles.js" => (SCRIPT, include_str!("tiles.js")),
        _ => return None,
    })
}
