//! The TCP socket of `wavescope serve`. A client can run any code as the server's user, so only
//! that user's clients are accepted.

use anyhow::{Context, Result, ensure};
use std::fs;
use std::net::{IpAddr, SocketAddr, TcpListener, TcpStream, ToSocketAddrs};

/// `TCP_ESTABLISHED`. The kernel lists a socket that its process has closed as root's.
const ESTABLISHED: &str = "01";
/// A read of the kernel's table may skip a line while other sockets come and go.
const MAX_TABLE_READS: usize = 3;

/// `address` is `[HOST]:PORT`.
pub fn listen(address: &str, allows_any_client: bool) -> Result<TcpListener> {
    let (host, port) = address.rsplit_once(':').context("the address must be [HOST]:PORT, or -")?;
    let port: u16 = port.parse().ok().with_context(|| format!("`{port}` is no port"))?;
    let host = if host.is_empty() { "127.0.0.1" } else { host.trim_matches(['[', ']']) };
    let cannot_listen = || format!("cannot listen on {address}");
    let resolved: Vec<_> = (host, port).to_socket_addrs().with_context(cannot_listen)?.collect();
    ensure!(
        allows_any_client
            || resolved.iter().all(|address| address.ip().to_canonical().is_loopback()),
        "{host} is no loopback address, and whoever connects to it could run code as you; use \
         `:{port}` with `ssh -L`, or pass `--allow-any-client`"
    );
    TcpListener::bind(&resolved[..]).with_context(cannot_listen)
}

/// Parses an address of `/proc/net/tcp` or `tcp6`, whose IP address is 32-bit words in host order.
fn parse_address(text: &str) -> Option<SocketAddr> {
    let (words, port) = text.split_once(':')?;
    let parse_word =
        |start| u32::from_str_radix(words.get(start..start + 8)?, 16).ok().map(u32::to_ne_bytes);
    let bytes = (0..words.len()).step_by(8).map(parse_word).collect::<Option<Vec<_>>>()?.concat();
    let ip = <[u8; 4]>::try_from(&bytes[..])
        .map(IpAddr::from)
        .or(<[u8; 16]>::try_from(&bytes[..]).map(IpAddr::from));
    Some(SocketAddr::new(ip.ok()?.to_canonical(), u16::from_str_radix(port, 16).ok()?))
}

/// Returns the user who owns the other end of `stream`, if that is open on this machine.
fn find_client_user(stream: &TcpStream) -> Option<u32> {
    let canonicalize =
        |address: SocketAddr| SocketAddr::new(address.ip().to_canonical(), address.port());
    let (client, server) =
        (canonicalize(stream.peer_addr().ok()?), canonicalize(stream.local_addr().ok()?));
    let find_in_line = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [_, local, remote, ESTABLISHED, _, _, _, user, ..]
            if parse_address(local)? == client && parse_address(remote)? == server =>
        {
            user.parse().ok()
        }
        _ => None,
    };
    let mut tables =
        std::iter::repeat_n(["/proc/net/tcp", "/proc/net/tcp6"], MAX_TABLE_READS).flatten();
    tables.find_map(|path| fs::read_to_string(path).ok()?.lines().find_map(find_in_line))
}

pub fn authenticate_client(stream: &TcpStream) -> Result<()> {
    let user = find_client_user(stream).context("its user is not in /proc/net/tcp")?;
    let owner = nix::unistd::geteuid().as_raw();
    ensure!(user == owner, "it belongs to user {user}, and the server to user {owner}");
    Ok(())
}
