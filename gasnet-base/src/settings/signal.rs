//! A signal, as a setting's value.

use super::Value;

/// The number of a signal that a process can catch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Signal(pub i32);

macro_rules! named {
    ($($name:ident),*) => { &[$((stringify!($name), libc::$name)),*] };
}

const NAMES: &[(&str, i32)] = named![
    SIGHUP, SIGINT, SIGQUIT, SIGILL, SIGTRAP, SIGABRT, SIGBUS, SIGFPE, SIGUSR1, SIGSEGV, SIGUSR2, SIGPIPE, SIGALRM,
    SIGTERM, SIGCHLD, SIGCONT, SIGTSTP, SIGTTIN, SIGTTOU, SIGURG, SIGXCPU, SIGXFSZ, SIGVTALRM, SIGPROF, SIGWINCH,
    SIGIO, SIGPWR, SIGSYS
];

impl Signal {
    /// Such as `SIGUSR1`. Real-time signals have none.
    pub fn name(self) -> Option<&'static str> {
        NAMES.iter().find(|&&(_, number)| number == self.0).map(|&(name, _)| name)
    }

    /// A substitute, for a setting whose unknown signal the original ignores.
    pub fn ignore_unknown(text: &str) -> Option<String> {
        let is_uncatchable = ["KILL", "STOP"].iter().any(|name| text.to_ascii_uppercase().ends_with(name));
        (!is_uncatchable).then(String::new)
    }
}

impl Value for Signal {
    fn allowed() -> String {
        "a signal that can be caught, such as SIGUSR1, USR1 or 10".into()
    }

    fn parse(text: &str) -> Option<Self> {
        if let Ok(number) = text.parse() {
            let real_time = libc::SIGRTMIN()..=libc::SIGRTMAX();
            return Some(Self(number)).filter(|signal| signal.name().is_some() || real_time.contains(&number));
        }
        let is_meant = |name: &str| name.eq_ignore_ascii_case(text) || name["SIG".len()..].eq_ignore_ascii_case(text);
        NAMES.iter().find(|(name, _)| is_meant(name)).map(|&(_, number)| Self(number))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn signals_are_read_as_users_type_them() {
        for text in ["SIGUSR1", "sigusr1", "USR1", "10"] {
            assert_eq!(Signal::parse(text), Some(Signal(libc::SIGUSR1)), "{text}");
        }
        for uncatchable in ["SIGKILL", "9", "STOP", "0", "999", "SIG"] {
            assert_eq!(Signal::parse(uncatchable), None, "{uncatchable}");
        }
    }
}
