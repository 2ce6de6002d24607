//! `@NAME@` substitution. Each kind of file escapes the user's text in its own way.

pub type Values = Vec<(&'static str, String)>;

/// One pass, so that a value that holds `@NAME@` stays as it is. So does an unknown name.
pub fn fill(template: &str, values: &Values, escape: fn(&str) -> String) -> String {
    let (mut filled, mut rest) = (String::new(), template);
    while let Some((before, after)) = rest.split_once('@') {
        filled += before;
        let known = values.iter().find_map(|(name, value)| Some((value, after.strip_prefix(name)?.strip_prefix('@')?)));
        match known {
            Some((value, _)) => filled += &escape(value),
            None => filled.push('@'),
        }
        rest = known.map_or(after, |(_, after)| after);
    }
    filled + rest
}

pub fn verbatim(text: &str) -> String {
    text.to_owned()
}

/// For makefiles and `.pc` files.
pub fn for_make(text: &str) -> String {
    text.replace('$', "$$").replace('#', "\\#")
}

/// Rewrites a template in pkg-config's syntax so that each variable has one line `NAME = value`, with references as
/// `$(NAME)`. Some clients read `.mak` files without make, and know no more. A line with `+=` extends an earlier one.
pub fn plain_make(template: &str) -> String {
    let mut lines: Vec<String> = Vec::new();
    for line in template.replace("${", "$(").replace('}', ")").lines() {
        if let Some((name, more)) = line.split_once(" += ") {
            let earlier = lines.iter_mut().find(|earlier| earlier.starts_with(&format!("{name} = ")));
            *earlier.expect("a template extends only what it has set") += &format!(" {more}");
        } else {
            let assignment = line.split_once('=').map(|(name, value)| format!("{} = {}", name.trim(), value.trim()));
            lines.push(assignment.unwrap_or(line.into()));
        }
    }
    lines.join("\n") + "\n"
}

pub fn for_shell(text: &str) -> String {
    shlex::try_quote(text).expect("arguments and paths hold no NUL").into_owned()
}

pub fn shell_words(words: &[String]) -> String {
    words.iter().map(|word| for_shell(word)).collect::<Vec<_>>().join(" ")
}

/// For the inside of a C string literal. `?` could start a trigraph.
pub fn for_c(text: &str) -> String {
    text.replace('\\', "\\\\").replace('"', "\\\"").replace('?', "\\?")
}
