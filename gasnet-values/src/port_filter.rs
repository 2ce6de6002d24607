//! The grammar of `GASNET_IBV_PORTS`.

use crate::Value;

/// Adapters, each with ports or with none for its first active one. An empty filter admits every adapter.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PortFilter(Vec<(String, Vec<u8>)>);

impl PortFilter {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn admits_adapter(&self, adapter: &str) -> bool {
        self.is_empty() || self.lists(adapter).next().is_some()
    }

    pub fn names_port(&self, adapter: &str, port: u8) -> bool {
        self.lists(adapter).any(|ports| ports.contains(&port))
    }

    pub fn admits_first_port(&self, adapter: &str) -> bool {
        self.is_empty() || self.lists(adapter).any(Vec::is_empty)
    }

    fn lists(&self, adapter: &str) -> impl Iterator<Item = &Vec<u8>> {
        self.0.iter().filter(move |(name, _)| name.eq_ignore_ascii_case(adapter)).map(|(_, ports)| ports)
    }
}

impl Value for PortFilter {
    fn allowed() -> String {
        "adapters joined by +, each with optional ports, such as mlx5_0+mlx5_3 or mlx4_0:1,2".into()
    }

    fn parse(text: &str) -> Option<Self> {
        let mut entries = Vec::new();
        for item in text.split('+').map(str::trim).filter(|item| !item.is_empty()) {
            let (name, ports) = item.split_once(':').map_or((item, None), |(name, ports)| (name.trim(), Some(ports)));
            if name.is_empty() || name.contains([',', ' ', '\t']) {
                return None;
            }
            let number = |port: &str| port.trim().parse().ok().filter(|&port| port > 0);
            let ports = ports.into_iter().flat_map(|ports| ports.split_terminator(',')).map(number);
            entries.push((name.into(), ports.collect::<Option<_>>()?));
        }
        Some(Self(entries))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn filters_are_read_as_users_type_them() {
        let filter = PortFilter::parse("MLX5_0 + mlx4_0: 1, 2+").unwrap();
        assert!(filter.admits_first_port("mlx5_0") && !filter.admits_first_port("mlx4_0"));
        assert_eq!([1, 2, 3].map(|port| filter.names_port("mlx4_0", port)), [true, true, false]);
        assert!(PortFilter::parse("").unwrap().admits_first_port("any"));
        assert!(PortFilter::parse("mlx5_0:").unwrap().admits_first_port("mlx5_0"));
        for text in ["mlx5_0,mlx5_1", "mlx5_0 mlx5_1", ":1", "mlx5_0:0", "mlx5_0:1,x", "mlx5_0:256"] {
            assert_eq!(PortFilter::parse(text), None, "{text}");
        }
    }
}
