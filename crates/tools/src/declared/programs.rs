//! How the programs that run code, or that run other programs, read their command lines. Lists are
//! separated by spaces.

/// The options of a program that take a value.
#[derive(Clone, Copy)]
pub struct Options {
    pub letters: &'static str,
    pub names: &'static str,
}

impl Options {
    const NONE: Self = Self::new("", "");

    const fn new(letters: &'static str, names: &'static str) -> Self {
        Self { letters, names }
    }
}

pub struct Interpreter {
    names: &'static str,
    /// Their value is the script, or names it.
    pub script: Options,
    /// Their value is data for the script.
    pub data: Options,
    /// The long options that take a variable's name, and then its value.
    pub named_data: &'static str,
    pub other: Options,
    /// The letters of the options with which it runs its input.
    pub runs_input: &'static str,
    pub operands: Operands,
    pub options_end: OptionsEnd,
    /// How to give it a value as data.
    pub advice: &'static str,
}

/// Where it stops looking for options, unless `--` comes first.
#[derive(Clone, Copy, PartialEq)]
pub enum OptionsEnd {
    AtScript,
    AtOperand,
    Never,
}

/// What the words that are no options mean.
#[derive(Clone, Copy, PartialEq)]
pub enum Operands {
    /// The first is the script, unless an option gave it.
    ScriptThenData,
    Data,
    /// All but so many are code.
    Code(usize),
}

const AS_ARGUMENT: &str =
    r#"pass it after a fixed script: ["sh", "-c", "echo \"$1\"", "--", "{{ text }}"]"#;
const OWN_SCRIPT: &str = r#"it cannot take a value as data, so call a script of your own that quotes it: ["./script", "--", "{{ text }}"]"#;

const SHELL: Interpreter = Interpreter {
    names: "sh ash bash csh dash ksh mksh posh rbash tcsh yash zsh",
    script: Options::NONE,
    data: Options::NONE,
    named_data: "",
    other: Options::new("oO", "init-file rcfile"),
    runs_input: "s",
    operands: Operands::ScriptThenData,
    options_end: OptionsEnd::AtOperand,
    advice: AS_ARGUMENT,
};

const SCRIPTING: Interpreter = Interpreter {
    runs_input: "",
    other: Options::NONE,
    advice: r#"pass it after a fixed script: ["PROGRAM", "script", "--", "{{ text }}"]"#,
    ..SHELL
};

static INTERPRETERS: [Interpreter; 16] = [
    SHELL,
    Interpreter {
        names: "python pypy ipython",
        script: Options::new("cm", ""),
        other: Options::new("WX", "check-hash-based-pycs"),
        runs_input: "i",
        options_end: OptionsEnd::AtScript,
        ..SCRIPTING
    },
    Interpreter {
        names: "perl",
        script: Options::new("eE", ""),
        other: Options::new("IMm", ""),
        ..SCRIPTING
    },
    Interpreter {
        names: "ruby jruby lua luajit rscript julia osascript",
        script: Options::new("e", "eval"),
        other: Options::new("CEILr", "load"),
        ..SCRIPTING
    },
    Interpreter {
        names: "node nodejs tsx ts-node",
        script: Options::new("ep", "eval print"),
        other: Options::new(
            "Cr",
            "conditions env-file experimental-loader import loader require",
        ),
        ..SCRIPTING
    },
    Interpreter {
        names: "php",
        script: Options::new("BEFRfr", "file run"),
        other: Options::new("cdz", "define php-ini"),
        ..SCRIPTING
    },
    Interpreter {
        names: "fish tclsh expect",
        script: Options::new("c", "command"),
        other: Options::new("C", "init-command"),
        ..SCRIPTING
    },
    Interpreter {
        names: "awk gawk mawk nawk",
        script: Options::new("Eef", "exec file source"),
        data: Options::new("Fv", "assign field-separator"),
        other: Options::new("Wil", "include load"),
        advice: r#"pass it as a variable: ["awk", "-v", "text={{ text }}", "$1 == text", "file"]"#,
        ..SCRIPTING
    },
    Interpreter {
        names: "jq gojq jaq yq",
        script: Options::new("f", "from-file"),
        named_data: "arg argjson rawfile slurpfile",
        other: Options::new("L", "indent"),
        options_end: OptionsEnd::Never,
        advice: r#"pass it as a variable: ["jq", "--arg", "key", "{{ text }}", ".[$key]", "file"]"#,
        ..SCRIPTING
    },
    Interpreter {
        names: "sed gsed",
        script: Options::new("ef", "expression file"),
        other: Options::new("l", "line-length"),
        options_end: OptionsEnd::Never,
        advice: r#"only a file's name can follow its fixed script; awk takes variables: ["awk", "-v", "text={{ text }}", "$1 == text", "file"]"#,
        ..SCRIPTING
    },
    Interpreter {
        names: "psql",
        script: Options::new("cf", "command file"),
        data: Options::new("v", "set variable"),
        other: Options::new("FLPRTUdhop", "dbname host output port username"),
        operands: Operands::Data,
        options_end: OptionsEnd::Never,
        advice: r#"pass it as a variable, which a file of SQL quotes as :'text': ["psql", "-v", "text={{ text }}", "-f", "query.sql"]"#,
        ..SCRIPTING
    },
    Interpreter {
        names: "su",
        script: Options::new("c", "command session-command"),
        other: Options::new("Ggsw", "group shell"),
        operands: Operands::Data,
        options_end: OptionsEnd::Never,
        advice: r#"pass it after a fixed script: ["su", "-c", "echo \"$1\"", "--", "USER", "sh", "{{ text }}"]"#,
        ..SCRIPTING
    },
    // It joins its words, and the remote shell splits them again.
    Interpreter {
        names: "ssh autossh",
        other: Options::new("BDEFIJLOPQRSWbceilmopw", ""),
        operands: Operands::Code(1),
        options_end: OptionsEnd::Never,
        advice: r#"the remote shell reads every word, so let a fixed script read the arguments as JSON from stdin: ["ssh", "HOST", "./script"]"#,
        ..SCRIPTING
    },
    Interpreter {
        names: "sqlite duckdb",
        script: Options::new("c", ""),
        operands: Operands::Code(1),
        options_end: OptionsEnd::Never,
        advice: OWN_SCRIPT,
        ..SCRIPTING
    },
    Interpreter {
        names: "mysql mariadb",
        script: Options::new("e", "execute"),
        other: Options::new("DPShu", "database host port user"),
        operands: Operands::Code(1),
        options_end: OptionsEnd::Never,
        advice: OWN_SCRIPT,
        ..SCRIPTING
    },
    Interpreter {
        names: "at bc dc ed eval ex gdb parallel powershell pwsh screen script sg tmux vi vim watch",
        operands: Operands::Code(0),
        options_end: OptionsEnd::Never,
        advice: OWN_SCRIPT,
        ..SCRIPTING
    },
];

/// A program that runs the rest of its line as another command.
pub struct Wrapper {
    names: &'static str,
    /// If there are any, it does so only after one of these words.
    pub verbs: &'static str,
    /// The letters of its options that take a value.
    pub letters: &'static str,
    /// The letters of its options that hand the command to a shell.
    pub through_shell: &'static str,
    /// How many words that are no options come before the command.
    pub operands: usize,
}

/// Long options of wrappers that take no value. Any other is taken to have one.
pub const SWITCHES: &str = "collect detach foreground frozen ignore-environment init interactive \
    locked no-run-if-empty no-sync non-interactive null pipe preserve-env preserve-status quiet \
    read-only rm scope stdin tty verbose wait yes";

const fn wrapper(names: &'static str, letters: &'static str, operands: usize) -> Wrapper {
    Wrapper {
        names,
        verbs: "",
        letters,
        through_shell: "",
        operands,
    }
}

static WRAPPERS: [Wrapper; 15] = [
    wrapper(
        "busybox toybox nohup setsid command exec setpriv unshare fakeroot",
        "",
        0,
    ),
    wrapper("nice ionice stdbuf time strace", "cefinop", 0),
    wrapper("npx bunx uvx nsenter systemd-run sshpass", "EGHMSfptu", 0),
    wrapper("xargs", "EILPadns", 0),
    wrapper("timeout", "ks", 1),
    wrapper("chroot chrt taskset gosu su-exec", "", 1),
    Wrapper {
        through_shell: "c",
        ..wrapper("flock", "Ew", 1)
    },
    Wrapper {
        through_shell: "S",
        ..wrapper("env", "Cau", 0)
    },
    Wrapper {
        through_shell: "cis",
        ..wrapper("sudo doas pkexec runuser", "CDGRTUghprtu", 0)
    },
    Wrapper {
        verbs: "exec run",
        ..wrapper("docker podman nerdctl docker-compose", "acehlmpuvw", 1)
    },
    Wrapper {
        verbs: "exec run debug rsh",
        ..wrapper("kubectl oc lxc incus", "cfn", 1)
    },
    Wrapper {
        verbs: "run exec",
        ..wrapper("uv poetry pipenv pipx bundle conda", "np", 0)
    },
    Wrapper {
        verbs: "run eval",
        ..wrapper("deno bun", "cep", 0)
    },
    Wrapper {
        verbs: "-exec -execdir -ok -okdir",
        ..wrapper("find", "", 0)
    },
    Wrapper {
        verbs: "exec",
        ..wrapper("ip", "", 1)
    },
];

impl Interpreter {
    pub fn named(program: &str) -> Option<&'static Self> {
        let name = plain_name(program);
        INTERPRETERS.iter().find(|it| is_among(&name, it.names))
    }

    pub fn is_shell(&self) -> bool {
        self.names == SHELL.names
    }
}

impl Wrapper {
    pub fn named(program: &str) -> Option<&'static Self> {
        let name = plain_name(program);
        WRAPPERS.iter().find(|it| is_among(&name, it.names))
    }
}

/// Whether its `-c` and `-e` are known to take no code.
pub fn runs_no_code(program: &str) -> bool {
    let names = "ag cat curl cut du echo egrep fgrep grep head journalctl kubectl ls ping \
        printf rg sort stat tail test uniq wc zgrep";
    is_among(&plain_name(program), names)
}

pub fn is_among(word: &str, list: &str) -> bool {
    list.split_whitespace().any(|listed| listed == word)
}

/// `python` for `/usr/bin/python3.12-dbg`. A script's name, such as `sh2pdf`, stays what it is.
fn plain_name(program: &str) -> String {
    let file = program.rsplit('/').next().unwrap_or(program).to_lowercase();
    let suffixes = [".exe", "-static", ".static", "-dbg", "-cli"];
    let name = (suffixes.iter()).fold(&*file, |name, end| name.trim_end_matches(end));
    let name = match name.strip_suffix(['d', 'm', 't']) {
        Some(stem) if stem.ends_with(|c: char| c.is_ascii_digit()) => stem,
        _ => name,
    };
    name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.' || c == '-')
        .to_owned()
}
