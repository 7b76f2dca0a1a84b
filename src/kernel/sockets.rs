//! `/proc/PID/net/tcp` and `tcp6`, and the `socket:[N]` links that refer to their rows.
//! Documentation/networking/proc_net_tcp.rst.

use crate::text::bytes::{hex, number, split, words};
use crate::units::Uid;
use std::net::{IpAddr, Ipv6Addr, SocketAddr};

/// A socket that listens.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Listener {
    pub address: SocketAddr,
    pub uid: Uid,
    pub inode: u64,
}

/// `None` for the heading and for sockets in any other state.
pub fn listener(row: &[u8]) -> Option<Listener> {
    const LISTENING: &[u8] = b"0A";
    let mut columns = words(row);
    let _row_number = columns.next()?;
    let local_address = columns.next()?;
    let _remote_address = columns.next()?;
    let state = columns.next()?;
    if state != LISTENING {
        return None;
    }
    // Skips the queues, the timer and the count of retransmissions.
    let uid = number(columns.nth(3)?)?;
    let _timeout = columns.next()?;
    let inode = number(columns.next()?)?;
    Some(Listener {
        address: socket_address(local_address)?,
        uid,
        inode,
    })
}

/// One end of a TCP connection.
pub struct Connection {
    pub local: SocketAddr,
    pub remote: SocketAddr,
    pub uid: Uid,
    pub inode: u64,
}

pub fn connection(row: &[u8]) -> Option<Connection> {
    let mut columns = words(row).skip(1);
    Some(Connection {
        local: socket_address(columns.next()?)?,
        remote: socket_address(columns.next()?)?,
        uid: number(columns.nth(4)?)?,
        inode: number(columns.nth(1)?)?,
    })
}

/// Reads `0100007F:2CAA`, or the same with an IPv6 address.
fn socket_address(column: &[u8]) -> Option<SocketAddr> {
    const IPV4_DIGITS: usize = 8;
    const IPV6_DIGITS: usize = 32;
    let (digits, port) = split(column, b':')?;
    // The kernel prints each four bytes of the address as one number in the machine's byte order.
    let mut bytes = [0; 16];
    for (word, word_digits) in bytes.chunks_mut(4).zip(digits.chunks(8)) {
        let value = hex(word_digits)? as u32;
        word.copy_from_slice(&value.to_ne_bytes());
    }
    let ip = match digits.len() {
        IPV4_DIGITS => IpAddr::from(*bytes.first_chunk::<4>()?),
        IPV6_DIGITS => Ipv6Addr::from(bytes).to_canonical(),
        _ => return None,
    };
    let port = hex(port)?.try_into().ok()?;
    Some(SocketAddr::new(ip, port))
}

pub fn inode(link: &[u8]) -> Option<u64> {
    number(link.strip_prefix(b"socket:[")?.strip_suffix(b"]")?)
}

#[cfg(test)]
mod tests {
    use super::*;

    const ROWS: [&str; 3] = [
        "0: 0100007F:2CAA 00000000:0000 0A 00000000:00000000 00:00000000 00000000 997 0 4711 1",
        "1: 00000000000000000000000001000000:1F90 0:0 0A 0:0 00:0 0 0 0 12 1",
        "2: 0100007F:2CAA 0100007F:9000 01 00000000:00000000 00:00000000 00000000 997 0 4712 1",
    ];

    #[test]
    fn only_listening_rows_count() {
        let read = ROWS.map(|row| {
            let found = listener(row.as_bytes())?;
            Some(format!("{} {} {}", found.address, found.uid, found.inode))
        });
        assert_eq!(
            read,
            [
                Some("127.0.0.1:11434 997 4711".into()),
                Some("[::1]:8080 0 12".into()),
                None
            ]
        );
        crate::fuzz::check(&ROWS, |bytes| {
            (listener(bytes), connection(bytes), inode(bytes))
        });
    }
}
