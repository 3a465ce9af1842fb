//! Reads a command line as its program will, to allow free text only where it stays data.

use std::ops::Range;
use std::sync::LazyLock;

use nightdesk_core::template::Template;
use regex::Regex;

use super::programs::{
    Interpreter, Operands, Options, OptionsEnd, SWITCHES, Wrapper, is_among, runs_no_code,
};

/// The characters that shell code, SQL, JSON and function calls have, and plain text has not.
static CODE: LazyLock<Regex> = LazyLock::new(|| {
    let marks = r#"[;|`{}]|&&|\$[\w(]|=\s*['"]"#;
    // But not the scope of a commit's title, as in `fix(parser): `.
    let call = r"\w\([\w/ -]*(?:$|[^\w/ )-]|\)(?:$|[^:!]))";
    let sql =
        r"select\s.*\bfrom|insert\s+into|delete\s+from|update\s.*\bset|drop\s+table|where\s.*=";
    Regex::new(&format!(r"{marks}|{call}|(?is:\b(?:{sql}))")).expect("it is valid")
});
/// An option that takes code in most programs that have it.
static CODE_OPTION: LazyLock<Regex> = LazyLock::new(|| {
    let names = "cmd|command|eval|exec|execute|expr|expression|program|rsh|script|sql";
    Regex::new(&format!(r"^(?:-[ce]|--?(?:[\w-]+-)?(?:{names}))$")).expect("it is valid")
});

static NUMBERED: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$\{?([0-9])").expect("it is valid"));

/// A word of a command, as far as the config tells.
pub struct Word {
    /// With a [`Template::HOLE`] for each value.
    pub text: String,
    pub content: Content,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Content {
    /// The config decides it, or a choice among values that the config lists.
    Fixed,
    /// The same, but it may be left out or become an option.
    Uncertain,
    /// JSON into which every value is put with `tojson`.
    Json,
    /// Any text of the model's or the event's.
    Free,
}

impl Word {
    pub fn fixed(text: &str) -> Self {
        Self {
            text: text.to_owned(),
            content: Content::Fixed,
        }
    }

    fn is_free(&self) -> bool {
        matches!(self.content, Content::Json | Content::Free)
    }
}

/// What a command line does with each of its words, which are named by their indices.
#[derive(Default)]
pub struct Analysis {
    /// The programs and scripts that are run.
    pub code: Vec<usize>,
    /// The last of the programs that start one another.
    pub program: usize,
    /// Free text that could be run, with what to write instead.
    pub dangers: Vec<(usize, &'static str)>,
    /// An interpreter that has no script, and so runs its input.
    pub runs_input: Option<usize>,
}

impl Analysis {
    pub fn of(words: &[Word]) -> Self {
        let mut reading = Self::default();
        reading.command(words, 0);
        reading.dangers.sort_by_key(|(index, _)| *index);
        reading.dangers.dedup_by_key(|(index, _)| *index);
        reading
    }

    /// The words that a shell's script reads by their number, as in `"$2"`.
    pub fn numbered(&self, words: &[Word]) -> Range<usize> {
        let program = words.get(self.program);
        let is_shell = program
            .and_then(|it| Interpreter::named(&it.text))
            .is_some_and(Interpreter::is_shell);
        let Some(&script) = self.code.last().filter(|_| is_shell) else {
            return 0..0;
        };
        let numbers = NUMBERED.captures_iter(&words[script].text);
        let highest = numbers.filter_map(|it| it[1].parse::<usize>().ok()).max();
        // The word after the script is `$0`.
        highest.map_or(0..0, |highest| script + 1..script + 2 + highest)
    }

    /// The words such as `|` and `$NIGHTDESK_WORKSPACE/file`, where the program runs no script.
    pub fn meant_for_a_shell(&self, words: &[Word]) -> Vec<usize> {
        let is_meant = |at: &usize| {
            is_among(&words[*at].text, "| || && > >> < 2>&1")
                || words[*at].text.contains("$NIGHTDESK_")
        };
        match Interpreter::named(&words[self.program].text) {
            Some(_) => Vec::new(),
            None => (self.program..words.len()).filter(is_meant).collect(),
        }
    }

    fn command(&mut self, words: &[Word], start: usize) {
        let Some(program) = words.get(start) else {
            return;
        };
        self.program = start;
        self.code.push(start);
        if let Some(interpreter) = Interpreter::named(&program.text) {
            return self.interpreted(interpreter, words, start);
        }
        let wrapped = Wrapper::named(&program.text).and_then(|wrapper| {
            let verb = (start..words.len())
                .find(|at| wrapper.verbs.is_empty() || is_among(&words[*at].text, wrapper.verbs))?;
            Some((wrapper, verb))
        });
        match wrapped {
            Some((wrapper, verb)) => {
                self.plain(&words[..verb], start);
                self.wrapped(wrapper, words, verb + 1);
            }
            None => self.plain(words, start),
        }
    }

    fn wrapped(&mut self, wrapper: &Wrapper, words: &[Word], start: usize) {
        const ADVICE: &str = r#"name a fixed program first, with no shell between, and pass it after that: ["timeout", "10", "./script", "--", "{{ text }}"]"#;
        let program = wrapped_program(wrapper, words, start).unwrap_or(words.len());
        let free = (start..program).filter(|at| words[*at].is_free());
        self.dangers.extend(free.map(|at| (at, ADVICE)));
        // An option that is not known here may have hidden the real program.
        let hidden = (start..program).find(|at| Interpreter::named(&words[*at].text).is_some());
        if let Some(at) = hidden {
            self.command(words, at);
            self.runs_input = None;
        }
        self.command(words, program);
    }

    fn interpreted(&mut self, interpreter: &Interpreter, words: &[Word], start: usize) {
        let (mut has_script, mut reads_input, mut takes_options) = (false, false, true);
        let (mut operands, mut awaited) = (0, None);
        for (at, word) in words.iter().enumerate().skip(start + 1) {
            let role = match awaited.take() {
                Some(Role::Unknown) if is_option(word) || word.text.contains(['.', '/', ' ']) => {
                    None
                }
                awaited => awaited,
            };
            let role = role.unwrap_or_else(|| {
                if takes_options && word.text == "--" {
                    takes_options = false;
                    Role::Option
                } else if takes_options && is_option(word) {
                    let option = read_option(interpreter, &word.text);
                    reads_input |= option.runs_input && !has_script;
                    awaited = option.next;
                    option.own
                } else {
                    operands += 1;
                    takes_options &= interpreter.options_end == OptionsEnd::Never;
                    match interpreter.operands {
                        Operands::Code(skipped) if operands > skipped => Role::Script,
                        Operands::Code(_) => Role::Option,
                        Operands::ScriptThenData if !has_script => Role::Script,
                        _ if has_script => Role::Data,
                        _ => Role::Option,
                    }
                }
            });
            if role == Role::Name {
                awaited = Some(Role::Data);
            }
            if role == Role::Script {
                self.code.push(at);
                reads_input |= matches!(&*word.text, "-" | "-f-" | "/dev/stdin");
                has_script |= word.content != Content::Uncertain;
                takes_options &= interpreter.options_end != OptionsEnd::AtScript;
            }
            if word.is_free() && role != Role::Data {
                self.dangers.push((at, interpreter.advice));
            }
        }
        if reads_input || !has_script {
            self.runs_input = Some(start);
        }
    }

    fn plain(&mut self, words: &[Word], start: usize) {
        const ADVICE: &str = r#"pass it as a word of its own, and not to an option that takes code; a fixed script can hand it on: ["sh", "-c", "exec PROGRAM \"$1\"", "--", "{{ text }}"]"#;
        let takes_code = |option: &str| {
            CODE_OPTION.is_match(option) && !(option.len() == 2 && runs_no_code(&words[start].text))
        };
        for (at, word) in words.iter().enumerate().skip(start + 1) {
            let is_shell = Interpreter::named(&word.text).is_some_and(Interpreter::is_shell);
            if is_shell
                && words
                    .get(at + 1)
                    .is_some_and(|next| next.text != "--" && is_option(next))
            {
                return self.command(words, at);
            }
            let own_option = word.text.split(['=', Template::HOLE]).next();
            let is_code = takes_code(&words[at - 1].text)
                || own_option.is_some_and(takes_code)
                || (word.content == Content::Free && CODE.is_match(&word.text));
            if word.is_free() && is_code {
                self.dangers.push((at, ADVICE));
            }
        }
    }
}

/// What a word is to an interpreter.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    Script,
    Data,
    /// The name of a variable, whose value is the next word.
    Name,
    /// An option, or a value that steers the interpreter itself.
    Option,
    /// It follows a long option that may or may not take a value.
    Unknown,
}

struct ReadOption {
    own: Role,
    /// The role of the next word, if that is the option's value.
    next: Option<Role>,
    runs_input: bool,
}

fn is_option(word: &Word) -> bool {
    word.text.len() > 1 && word.text.starts_with(['-', '+'])
}

fn read_option(interpreter: &Interpreter, word: &str) -> ReadOption {
    let role_of = |lists: &dyn Fn(Options) -> bool| {
        let kinds = [
            (interpreter.script, Role::Script),
            (interpreter.data, Role::Data),
            (interpreter.other, Role::Option),
        ];
        (kinds.into_iter()).find_map(|(options, role)| lists(options).then_some(role))
    };
    let (role, is_attached, switches) = if let Some(long) = word.strip_prefix("--") {
        let name = long.split('=').next().unwrap_or(long);
        let role = role_of(&|options| is_among(name, options.names));
        let named = is_among(name, interpreter.named_data).then_some(Role::Name);
        (role.or(named).or(Some(Role::Unknown)), name != long, "")
    } else {
        let letters = &word[1..];
        // What follows them, as in `-i.before`, is a value.
        let mut options = letters
            .char_indices()
            .take_while(|(_, it)| it.is_ascii_alphanumeric());
        let valued = options.find_map(|(at, letter)| {
            Some((at, role_of(&|options| options.letters.contains(letter))?))
        });
        let at = valued.map_or(letters.len(), |(at, _)| at);
        // Node's `-pe` is two options with one value.
        let mut rest = letters[at..].chars().skip(1);
        let is_attached = rest.any(|letter| !interpreter.script.letters.contains(letter));
        (valued.map(|(_, role)| role), is_attached, &letters[..at])
    };
    ReadOption {
        own: role.filter(|_| is_attached).unwrap_or(Role::Option),
        next: role.filter(|_| !is_attached),
        runs_input: switches.contains(|letter| interpreter.runs_input.contains(letter)),
    }
}

/// The word that names the program which a wrapper runs, if that is fixed and no shell comes between.
fn wrapped_program(wrapper: &Wrapper, words: &[Word], start: usize) -> Option<usize> {
    let (mut operands, mut is_value) = (0, false);
    for (at, word) in words.iter().enumerate().skip(start) {
        let text = &*word.text;
        if std::mem::take(&mut is_value) && !text.starts_with('-') {
            continue;
        }
        if let Some(name) = text.strip_prefix("--") {
            if ["login", "shell", "split-string", "command"]
                .iter()
                .any(|it| name.starts_with(it))
            {
                return None;
            }
            is_value = !name.is_empty() && !name.contains('=') && !is_among(name, SWITCHES);
        } else if let Some(letters) = text.strip_prefix('-') {
            let valued = letters.find(|letter| wrapper.letters.contains(letter));
            let switches = &letters[..valued.unwrap_or(letters.len())];
            if switches.contains(|letter| wrapper.through_shell.contains(letter)) {
                return None;
            }
            is_value = valued.is_some_and(|at| at + 1 == letters.len());
        } else if operands < wrapper.operands {
            operands += 1;
        } else if !text.contains('=') {
            // A program that a value picks could be any interpreter.
            return (word.content == Content::Fixed && !text.contains(Template::HOLE))
                .then_some(at);
        }
    }
    None
}
