//! The grammar of `GASNET_IBV_PORTS`.

use gasnet_core::settings::Value;

/// Adapters, each with a port or with none for its first active one. An empty filter admits every adapter.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Filter(Vec<(String, Option<u8>)>);

impl Filter {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn names_port(&self, adapter: &str, port: u8) -> bool {
        self.has(adapter, Some(port))
    }

    pub fn admits_first_port(&self, adapter: &str) -> bool {
        self.is_empty() || self.has(adapter, None)
    }

    fn has(&self, adapter: &str, port: Option<u8>) -> bool {
        self.0.iter().any(|entry| entry.0.eq_ignore_ascii_case(adapter) && entry.1 == port)
    }
}

impl Value for Filter {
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
            match ports {
                None => entries.push((name.into(), None)),
                Some(ports) => {
                    for port in ports.split(',') {
                        entries.push((name.into(), Some(port.trim().parse().ok().filter(|&port| port > 0)?)));
                    }
                }
            }
        }
        Some(Self(entries))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn filters_are_read_as_users_type_them() {
        let filter = Filter::parse("MLX5_0 + mlx4_0: 1, 2+").unwrap();
        assert!(filter.admits_first_port("mlx5_0") && !filter.admits_first_port("mlx4_0"));
        assert_eq!([1, 2, 3].map(|port| filter.names_port("mlx4_0", port)), [true, true, false]);
        assert!(Filter::parse("").unwrap().admits_first_port("any"));
        for text in ["mlx5_0,mlx5_1", "mlx5_0 mlx5_1", ":1", "mlx5_0:", "mlx5_0:0", "mlx5_0:1,x", "mlx5_0:256"] {
            assert_eq!(Filter::parse(text), None, "{text}");
        }
    }
}
