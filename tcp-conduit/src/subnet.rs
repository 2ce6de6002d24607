//! Ranges of IP addresses.

use std::net::IpAddr;

use gasnet_base::settings::Value;

/// The addresses that share the first `prefix` bits of `address`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Subnet {
    pub(crate) address: IpAddr,
    pub(crate) prefix: u32,
}

/// An address's bits, from the top of the word, and how many it has.
fn bits(address: IpAddr) -> (u128, u32) {
    match address {
        IpAddr::V4(address) => (u128::from(address.to_bits()) << 96, 32),
        IpAddr::V6(address) => (address.to_bits(), 128),
    }
}

impl Subnet {
    pub(crate) fn contains(self, address: IpAddr) -> bool {
        let ((own, own_width), (other, other_width)) = (bits(self.address), bits(address));
        own_width == other_width && (own ^ other).leading_zeros() >= self.prefix
    }
}

impl Value for Subnet {
    fn allowed() -> String {
        "an IPv4 or IPv6 subnet, such as 10.1.0.0 or 10.1.0.0/20".into()
    }

    /// Without a length, the zero bytes at the end stand for any value.
    fn parse(text: &str) -> Option<Self> {
        let (address, prefix) = text.split_once('/').map_or((text, None), |(address, prefix)| (address, Some(prefix)));
        let address = address.parse().ok()?;
        let (bits, width) = bits(address);
        let prefix = prefix.map_or(Some(128 - bits.trailing_zeros() / 8 * 8), |prefix| prefix.parse().ok())?;
        (prefix <= width).then_some(Self { address, prefix })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_subnet_has_a_length_or_ends_in_zeros() {
        for (subnet, address, is_inside) in [
            ("127.0.0.0", "127.0.0.1", true),
            ("10.1.0.0", "10.1.200.3", true),
            ("10.1.0.0", "10.2.0.3", false),
            ("10.1.0.0/20", "10.1.15.3", true),
            ("10.1.0.0/20", "10.1.16.3", false),
            ("fd00:1::", "fd00:1::5", true),
            ("0.0.0.0", "::1", false),
        ] {
            assert_eq!(Subnet::parse(subnet).unwrap().contains(address.parse().unwrap()), is_inside, "{subnet}");
        }
        assert_eq!(["eth0", "10.0.0.0/33", "10.0.0.0/"].map(Subnet::parse), [None; 3]);
    }
}
