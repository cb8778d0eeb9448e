//! Which addresses a call may reach. Nothing here resolves or dials.

use std::{
    net::{IpAddr, Ipv4Addr},
    sync::LazyLock,
};

use ipnet::IpNet;

/// Where clouds give a machine its own credentials.
static METADATA: LazyLock<Vec<IpNet>> = LazyLock::new(|| {
    ranges(
        "169.254.169.0/24 169.254.170.0/24 169.254.0.23/32 100.100.100.200/32 168.63.129.16/32 192.0.0.192/32 \
         fd00:ec2::/64 fd20:ce::254/128",
    )
});

/// The ranges with a special purpose, and all of IPv6 outside 2000::/3.
static NOT_PUBLIC: LazyLock<Vec<IpNet>> = LazyLock::new(|| {
    ranges(
        "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.0.0.0/24 192.0.2.0/24 \
         192.88.99.0/24 192.168.0.0/16 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 224.0.0.0/3 \
         ::/3 4000::/2 8000::/1 2001::/23 2001:db8::/32 2002::/16 3fff::/20",
    )
});

fn ranges(list: &str) -> Vec<IpNet> {
    list.split_whitespace().map(|range| range.parse().expect("the ranges above are well formed")).collect()
}

/// An address policy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Reach {
    /// The host was named outright, so it may be private.
    Named,
    /// A guest chose the host.
    Public,
}

/// Why an address is closed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Closed {
    Metadata,
    NotPublic,
}

/// Judges one address, on a machine whose interfaces have the addresses `own`.
pub(crate) fn judge(address: IpAddr, reach: Reach, own: &[IpAddr]) -> Result<(), Closed> {
    let lies_in = |ranges: &[IpNet], address: IpAddr| ranges.iter().any(|range| range.contains(&address));
    let address = translated(address);
    if lies_in(&METADATA, tunnelled(address)) {
        Err(Closed::Metadata)
    } else if reach == Reach::Public && (lies_in(&NOT_PUBLIC, address) || own.contains(&address)) {
        Err(Closed::NotPublic)
    } else {
        Ok(())
    }
}

/// The IPv4 address that a mapped or NAT64 address stands for. An IPv6-only network has no other way to IPv4.
pub(crate) fn translated(address: IpAddr) -> IpAddr {
    match address {
        IpAddr::V6(address) if address.segments()[..6] == [0x64, 0xff9b, 0, 0, 0, 0] => last_four(address.to_bits()),
        _ => address.to_canonical(),
    }
}

/// The IPv4 address within a compatible, 6to4, Teredo or local NAT64 address. None of these forms is public.
fn tunnelled(address: IpAddr) -> IpAddr {
    let IpAddr::V6(outer) = address else { return address };
    match outer.segments() {
        [0, 0, 0, 0, 0, 0, ..] | [0x64, 0xff9b, 1, ..] => last_four(outer.to_bits()),
        [0x2002, ..] => last_four(outer.to_bits() >> 80),
        [0x2001, 0, ..] => last_four(!outer.to_bits()),
        _ => address,
    }
}

fn last_four(bits: u128) -> IpAddr {
    Ipv4Addr::from_bits(bits as u32).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(addresses: &str, by_wildcard: Result<(), Closed>, by_name: Result<(), Closed>) {
        let own = ["93.184.216.34".parse().unwrap(), "2606:2800::1".parse().unwrap()];
        for address in addresses.split_whitespace() {
            let verdicts = [Reach::Public, Reach::Named].map(|reach| judge(address.parse().unwrap(), reach, &own));
            assert_eq!(verdicts, [by_wildcard, by_name], "{address}");
        }
    }

    #[test]
    fn public_addresses_are_open_to_all() {
        let addresses = "1.1.1.1 172.32.0.1 100.128.0.1 223.255.255.255 2606:4700::1 ::ffff:1.1.1.1 64:ff9b::1.1.1.1";
        check(addresses, Ok(()), Ok(()));
    }

    #[test]
    fn a_private_address_must_be_named_outright() {
        let addresses = "0.0.0.0 10.1.2.3 100.64.0.1 127.0.0.1 169.254.1.2 172.31.255.255 192.168.0.1 198.19.0.1 \
            224.0.0.1 255.255.255.255 :: ::1 fc00::1 fe80::1 fec0::1 ff02::1 2001:db8::1 5f00::1 100::1 \
            ::ffff:127.0.0.1 ::127.0.0.1 64:ff9b::10.0.0.1 64:ff9b:1::1.1.1.1 2002:7f00:1:: 2001::1";
        check(addresses, Err(Closed::NotPublic), Ok(()));
    }

    #[test]
    fn the_machine_s_own_public_address_counts_as_private() {
        check("93.184.216.34 ::ffff:93.184.216.34 2606:2800::1", Err(Closed::NotPublic), Ok(()));
    }

    #[test]
    fn metadata_addresses_are_closed_to_all_in_every_form() {
        let addresses = "169.254.169.254 169.254.170.2 100.100.100.200 168.63.129.16 fd00:ec2::254 \
            ::ffff:169.254.169.254 ::169.254.169.254 64:ff9b::169.254.169.254 2002:a9fe:a9fe:: 2001::5601:5601";
        check(addresses, Err(Closed::Metadata), Err(Closed::Metadata));
    }
}
