//! Where a helper listens: in a folder that only its user can enter, named after what it serves.

use std::{
    io,
    os::{fd::OwnedFd, unix::net::UnixStream},
    path::PathBuf,
};

use rustix::{
    fd::AsRawFd,
    fs::{Mode, OFlags},
    net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType},
};

use super::wire;
use crate::{files::trusted, settings::Settings};

pub struct Address {
    pub folder: PathBuf,
    /// A socket's path may have 107 bytes, and the way through a descriptor is always short.
    handle: OwnedFd,
}

impl Address {
    pub fn of(settings: &Settings) -> io::Result<Self> {
        let remote = settings.cache_remote.as_ref().map(|url| (&url.with_secrets, &url.endpoint));
        // Hosts can share a temporary folder, but not a socket.
        let served = format!("{:?}", (wire::MAGIC, rustix::system::uname().nodename(), remote));
        let name = format!("helper-{}", &blake3::hash(served.as_bytes()).to_hex()[..16]);
        let temporary = &settings.own_folders[settings.own_folders.len() - 1..];
        let folder = trusted::in_own_folder(temporary, |home| trusted::subfolder(home, &name))
            .map_err(io::Error::other)?;
        let handle =
            rustix::fs::open(&folder, OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?;
        Ok(Self { folder, handle })
    }

    pub fn socket(&self) -> PathBuf {
        format!("/proc/self/fd/{}/socket", self.handle.as_raw_fd()).into()
    }

    /// It never waits: a helper that has stopped accepting is an error.
    pub fn connect(&self) -> io::Result<UnixStream> {
        let socket = net::socket_with(
            AddressFamily::UNIX,
            SocketType::STREAM,
            SocketFlags::CLOEXEC | SocketFlags::NONBLOCK,
            None,
        )?;
        net::connect(&socket, &SocketAddrUnix::new(self.socket())?)?;
        let stream = UnixStream::from(socket);
        stream.set_nonblocking(false)?;
        peer_of(&stream)?;
        // In the place of a closed stdout or stderr, it would receive what other threads print.
        if stream.as_raw_fd() < 3 { stream.try_clone() } else { Ok(stream) }
    }
}

/// The pid at the other end, if that is this user's.
pub fn peer_of(stream: &UnixStream) -> io::Result<u32> {
    let peer = net::sockopt::socket_peercred(stream)?;
    if peer.uid.as_raw() != trusted::user_id() {
        return Err(io::Error::other("another user is at the other end of its socket"));
    }
    Ok(peer.pid.as_raw_nonzero().get() as u32)
}
