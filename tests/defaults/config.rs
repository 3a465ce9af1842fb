//! Mistakes in a config that would give a wrong result or a leak.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::support::model::{Answer, FakeModel};
use crate::support::{Project, Server};

const MODEL: &str =
    "[models.default]\napi = 'openai-chat'\nbase_url = 'http://127.0.0.1:1'\nmodel = 'm'\n";

/// What `check` says with this severity, by the name of the table.
async fn findings(project: &Project, severity: &str) -> BTreeMap<String, String> {
    let checked = project.cli(&["--json", "check"]).await;
    let report: Value = serde_json::from_str(&checked.stdout).unwrap();
    let mut found = BTreeMap::<String, String>::new();
    for problem in report["problems"].as_array().unwrap() {
        if let Some(table) = problem["key"].as_str().unwrap().split('.').nth(1)
            && problem["severity"] == severity
        {
            assert!(problem["line"].is_u64(), "{problem}");
            *found.entry(table.to_owned()).or_default() += problem["message"].as_str().unwrap();
        }
    }
    found
}

/// Each case is a table's keys, and words of its error, or nothing if it is sound.
async fn assert_errors(project: Project, section: &str, cases: &[(String, &str)]) {
    let tables = (cases.iter().enumerate())
        .map(|(index, (keys, _))| format!("[{section}.case{index}]\n{keys}\n"));
    let config = project.read("agent.toml") + &tables.collect::<String>();
    project.write("agent.toml", config);
    let mut errors = findings(&project, "error").await;
    let mut wrong = Vec::new();
    for (index, (keys, expected)) in cases.iter().enumerate() {
        let error = errors.remove(&format!("case{index}")).unwrap_or_default();
        if !error.contains(expected) || error.is_empty() != expected.is_empty() {
            wrong.push(format!("{keys}\nexpected `{expected}`, got `{error}`"));
        }
    }
    assert!(
        wrong.is_empty() && errors.is_empty(),
        "{}\n{errors:#?}",
        wrong.join("\n\n")
    );
}

fn project() -> Project {
    Project::new(&format!(
        "{MODEL}[agents.worker]\nworkspace = 'desk'\nsandbox.writable = ['shared']\n"
    ))
}

fn hook(keys: &str) -> String {
    format!("type = 'webhook'\nagent = 'worker'\n{keys}")
}

#[tokio::test]
async fn a_placeholder_is_no_secret() {
    const ENV: &str = r#"{ env = "HOOK_TOKEN" }"#;
    let cases = [
        ("${HOOK_TOKEN}", ENV),
        ("$HOOK_TOKEN", ENV),
        ("${HOOK_TOKEN:-none}", ENV),
        ("{{ env.HOOK_TOKEN }}", ENV),
        ("${{ secrets.HOOK_TOKEN }}", ENV),
        ("{{HOOK_TOKEN}}", ENV),
        ("env:HOOK_TOKEN", ENV),
        ("$env:HOOK_TOKEN", ENV),
        ("%HOOK_TOKEN%", ENV),
        ("os.environ/HOOK_TOKEN", ENV),
        ("Bearer ${HOOK_TOKEN}", ENV),
        ("Bearer $HOOK_TOKEN", ENV),
        ("HOOK_TOKEN", ENV),
        (ENV, ENV),
        ("$(cat keys/hook)", r#"{ file = "keys/hook" }"#),
        ("/run/secrets/hook", r#"{ file = "/run/secrets/hook" }"#),
        ("hook-key", r#"{ file = "hook-key" }"#),
        ("$(pass show hook)", "no command is run"),
        ("$Xk9fQ2$LmP0", ""),
        ("pa$WORD%AB%$(x9", ""),
        ("$2b$12$K7Q2ZP9XAB", ""),
        ("/k3Jx+9/Qw==", ""),
    ];
    let cases = cases.map(|(secret, error)| {
        (
            hook(&format!("verify = 'bearer'\nsecret = '{secret}'")),
            error,
        )
    });
    let project = project().env("HOOK_TOKEN", "open-sesame");
    project.write("hook-key", "open-sesame");
    assert_errors(project, "triggers", &cases).await;
}

#[tokio::test]
async fn a_path_is_no_prompt() {
    let texts = [
        ("prompts/triage.md", r#"{ file = "prompts/triage.md" }"#),
        ("./triage", r#"{ file = "./triage" }"#),
        ("my rules", r#"{ file = "my rules" }"#),
        ("${RULES}", r#"{ env = "RULES" }"#),
        ("Never print ${HOME} or $(pwd).", ""),
        ("Follow prompts/triage.md", ""),
        ("/fix", ""),
    ];
    let with_rules = || {
        let project = project();
        project.write("my rules", "Be kind.");
        project
    };
    let agents = texts.map(|(text, error)| (format!("instructions = '{text}'"), error));
    assert_errors(with_rules(), "agents", &agents).await;
    let prompts =
        texts.map(|(text, error)| (hook(&format!("verify = 'none'\nprompt = '{text}'")), error));
    assert_errors(with_rules(), "triggers", &prompts).await;
}

#[tokio::test]
async fn placeholders_are_found_in_urls_headers_and_variables() {
    let cases = [
        (
            "url = 'https://a.test/?key=${KEY}&v=1'",
            r#"{ env = "KEY" }"#,
        ),
        (
            "url = 'https://a.test'\nheaders.Authorization = 'Bearer ${TOKEN}'",
            r#"{ env = "TOKEN" }"#,
        ),
        (
            "command = ['x']\nenv.PATH = '/opt/bin:$PATH'",
            r#"{ env = "PATH" }"#,
        ),
        ("command = ['x']\nenv.TLS_KEY = '/etc/tls/key.pem'", ""),
        ("url = 'https://a.test/$metadata?$top=1&q=%C3%A9%20'", ""),
    ];
    assert_errors(
        project(),
        "mcp",
        &cases.map(|(keys, error)| (keys.to_owned(), error)),
    )
    .await;
}

/// `X` stands for free text, and words are separated by two spaces.
fn command(line: &str) -> String {
    let words: Vec<String> = line
        .split("  ")
        .map(|word| word.replace('X', "{{ text }}"))
        .collect();
    format!(
        "type = 'command'\ndescription = 'Does it.'\neffect = 'read'\ncommand = {}\n\
         parameters = {{ type = 'object', required = ['unit', 'text'], properties = {{ text = {{ type = 'string' }}, \
         unit = {{ enum = ['a', 'b'] }}, maybe = {{ enum = ['a'] }}, n = {{ type = 'integer' }} }} }}",
        json!(words)
    )
}

#[tokio::test]
async fn free_text_is_allowed_only_where_it_stays_data() {
    let code = [
        "bash  -e  -c  echo X",
        "/bin/bash  -euo  pipefail  -c  X",
        "bash  -c  -e  X",
        "bash  --norc  -lc  --  X",
        "sh  X",
        "sh  {{ maybe }}  X",
        "sh  -c  echo {% for word in [text] %}{{ word }}{% endfor %}",
        "sh  -c  echo {{ event.payload.name }}",
        "/usr/bin/python3.12  -W  ignore  -c  print('X')",
        "python3  -cX",
        "perl  -ne  X",
        "perl  -e  1;  -e  X",
        "node  -pe  X",
        "node  --eval=X",
        "awk  /X/  log",
        "sed  s/a/b/  file  -e  X",
        "sed  -i.before  X  file",
        "ssh  -p  22  host  grep  X",
        "su  bob  -c  X",
        "psql  shop  -Atc  select X",
        "sqlite3  shop.db  X",
        "env  A=1  sudo  -u  bob  timeout  5  bash  -c  X",
        "sudo  -u  bob  X",
        "sudo  -i  echo  X",
        "timeout  5  X",
        "xargs  -n  1  sh  -c  X",
        "busybox  sh  -c  X",
        "docker  exec  -i  web  sh  -c  X",
        "docker  compose  exec  web  X",
        "kubectl  -n  shop  exec  web  --  python  -c  X",
        "find  .  -exec  sh  -c  X  ;",
        "./wrap  bash  -lc  X",
        "./db  --execute=X",
        "git  -c  X  log",
        "./db  select * from orders where id = X",
        "jq  .[] | select(.name == \"X\")",
        "curl  -d  {\"text\": \"X\"}",
        "jq  -r  .faq.X  data.json",
        "jq  --arg  key  a  -n  X",
        "sh  -c  echo {{ text[:50] }}",
        "sh  -c  echo {{ event.payload.name[1:] }}",
        "sh  -c  {% set text = text | lower %}echo {{ text }}",
    ];
    let data = [
        "bash  -euo  pipefail  -c  echo \"$1\"  --  X",
        "sh  -c  systemctl restart {{ unit }}; sleep {{ n }}",
        "sh  -c  ls {% if text %}-l{% endif %}",
        "python3  -u  tool.py  --name=X  -c  X",
        "python3  {{ unit }}  X",
        "node  --no-warnings  tool.js  X",
        "perl  -e  print $ARGV[0]  --  X",
        "awk  -v  name=X  $1 == name  log",
        "sed  -n  1p  X",
        "jq  -r  --arg  key  X  .[$key]  data.json",
        "jq  --raw-output  .total  X",
        "psql  -v  name=X  -f  query.sql",
        "su  -c  echo \"$1\"  --  bob  sh  X",
        "ssh  host  systemctl  restart  {{ unit }}",
        "sudo  -n  -u  bob  timeout  5  ./tool  X",
        "docker  exec  web  cat  X",
        "docker  logs  X",
        "kubectl  get  node  X",
        "grep  -e  X  log",
        "journalctl  --unit=X",
        "logger  Ticket (X) is late, and it's urgent",
        "curl  -d  {\"text\": {{ text | tojson }} }",
    ];
    let input = [
        "bash",
        "python3  -",
        "sh  -s  a",
        "sqlite3  shop.db",
        "ssh  host",
    ];
    let cases: Vec<_> = (code
        .map(|line| (command(line), "could run as code"))
        .into_iter())
    .chain(data.map(|line| (command(line), "")))
    .chain(input.map(|line| (command(line), "would run its input")))
    .chain([(
        command("zsh  -c  X"),
        r#"["sh", "-c", "echo \"$1\"", "--", "{{ text }}"]"#,
    )])
    .collect();
    assert_errors(project(), "tools", &cases).await;
}

#[tokio::test]
async fn a_command_without_an_effect_is_pointed_out() {
    let tool = |name, keys| {
        format!("[tools.{name}]\ntype = 'command'\ncommand = ['true']\ndescription = 'x'\n{keys}\n")
    };
    let project = Project::new(&(tool("vague", "") + &tool("plain", "effect = 'once'")));
    let warnings = findings(&project, "warning").await;
    assert_eq!(Vec::from_iter(warnings.keys()), ["vague"]);
    assert!(warnings["vague"].contains("`effect`"));
}

#[tokio::test]
async fn a_program_that_an_agent_could_rewrite_is_an_error() {
    let commands = [
        ("['desk/look']", "agents.worker.workspace"),
        (
            "['python3', '-u', './desk/look.py']",
            "agents.worker.workspace",
        ),
        (
            "['sh', '-c', 'shared/look --all']",
            "agents.worker.sandbox.writable",
        ),
        ("['./link']", "agents.worker.workspace"),
        ("['./look', 'desk/list']", ""),
        ("['desk-tools/look']", ""),
    ];
    let places = [
        ("agents", "hooks.before_tool"),
        (
            "triggers",
            "type = 'schedule'\ncron = '@daily'\nagent = 'worker'\nprecheck",
        ),
        (
            "triggers",
            "type = 'schedule'\ncron = '@daily'\nagent = 'worker'\ndiscover",
        ),
        ("tools", "type = 'command'\ndescription = 'x'\ncommand"),
        ("mcp", "command"),
    ];
    for (section, key) in places {
        let project = project();
        project.write("desk/look", "");
        std::os::unix::fs::symlink("desk/look", project.path("link")).unwrap();
        let cases = commands.map(|(command, error)| (format!("{key} = {command}"), error));
        assert_errors(project, section, &cases).await;
    }
}

#[tokio::test]
async fn an_environment_file_beside_the_config_is_hidden_from_commands() {
    let read = json!({ "command": "cat ../.env ../environment ../notes/open" });
    let model = FakeModel::script(vec![Answer::call("shell", read), Answer::text("Done.")]).await;
    let ops = Server::answering("").await;
    let agent = "tools = ['shell']\nworkspace = 'desk'\nsandbox.readable = ['.']";
    let project = Project::basic(&model, &ops, "trusted = true", agent);
    project.write(".env", "KEY=hush");
    project.write("environment", "KEY=hush");
    project.write("notes/open", "for all");
    let daemon = project.serve().await;
    daemon.ended(&daemon.task("Go.").await, "done").await;
    let seen = &model.requests()[1].results[0];
    assert!(seen.contains("for all") && !seen.contains("hush"), "{seen}");
}

#[tokio::test]
async fn check_names_the_lines_that_an_upgrade_changes_until_the_store_is_upgraded() {
    let project = Project::new(&format!(
        "{MODEL}[agents.worker]\n\
         [triggers.negated]\ntype = 'schedule'\ncron = '0 3 * * *'\nagent = 'worker'\n\
         when = 'not event.payload.test'\n\
         [triggers.plain]\ntype = 'schedule'\ncron = '0 3 * * *'\nagent = 'worker'\n\
         when = \"event.payload.word == 'not'\"\n"
    ));
    assert!(findings(&project, "warning").await.is_empty());

    std::fs::create_dir_all(project.path("data/store")).unwrap();
    let warnings = findings(&project, "warning").await;
    assert_eq!(Vec::from_iter(warnings.keys()), ["negated"]);
    assert!(warnings["negated"].contains("a missing field used to"));

    project.json(&["runs", "list"]).await;
    assert!(findings(&project, "warning").await.is_empty());
    let asked = project.cli(&["check", "--upgrade"]).await.stdout;
    assert!(asked.contains("triggers.negated.when: changed"), "{asked}");
}

#[tokio::test]
async fn a_slip_that_makes_a_value_constant_is_refused() {
    const BRACES: &str = "write `{{ event.payload.user }}` for its value";
    let cases = [
        ("sender = 'event.payload.user'", BRACES),
        ("sender = 'event.payload.user | lower'", BRACES),
        ("thread = 't-{event.payload.user}'", BRACES),
        ("thread = 't-event.payload.user'", BRACES),
        ("dedupe = '${event.payload.user}'", BRACES),
        ("dedupe = '{{ evnt.id[:8] }}'", "did you mean `event`?"),
        ("prompt = 'Use {{.State}}.'", "{% raw %}"),
        ("dedupe = 'event.id'", "`{{ event.id }}`"),
        ("prompt = 'Greet { event.payload.user }.'", BRACES),
        ("prompt = 'Read event.json, and mind its event.type.'", ""),
        ("prompt = 'Answer as {event: {{ event.type }}}.'", ""),
        ("thread = \"{{ 'event.payload.user' }}\"", ""),
        ("when = \"event.type == 'a' or 'b'\"", "`b` stands alone"),
        ("when = \"(event.type or 'b') == 'a' or true\"", ""),
        (
            "deliver = [{ channel = 'log', when = 'run.output.urgent' }]",
            "the agent has no `output` schema",
        ),
    ];
    let cases = cases.map(|(key, error)| (hook(&format!("verify = 'none'\n{key}")), error));
    let project = project();
    let config = project.read("agent.toml") + "[channels.log]\ntype = 'log'\n";
    project.write("agent.toml", config);
    assert_errors(project, "triggers", &cases).await;
}

#[tokio::test]
async fn a_misspelt_name_in_a_workflow_is_refused() {
    let cases = [
        ("when = 'steps.a.txt'", "did you mean `text`?"),
        ("when = 'steps.a.output.biling'", "did you mean `billing`?"),
        ("when = 'steps.a.output.billing and not steps.a.errors'", ""),
        ("arguments = { emial = 'a' }", "did you mean `email`?"),
        ("arguments = { email = 'a', emails = 'b', page = 1 }", ""),
        (
            "arguments = { email = 'steps.a.text' }",
            "`{{ steps.a.text }}`",
        ),
        (
            "for_each = 'event.payload', arguments = { email = '{item}' }",
            "`{{ item }}`",
        ),
    ];
    let first = "{ name = 'a', prompt = 'Sort.', output = { properties = { billing = {} } } }";
    let steps = |keys| format!("steps = [{first}, {{ name = 'b', tool = 'find', {keys} }}]");
    let project = Project::new(&format!(
        "{MODEL}[tools.find]\ntype = 'http'\nurl = 'http://127.0.0.1:1'\ndescription = 'Finds.'\n\
         parameters = {{ properties = {{ email = {{}} }} }}\n"
    ));
    assert_errors(
        project,
        "workflows",
        &cases.map(|(keys, error)| (steps(keys), error)),
    )
    .await;
}

#[tokio::test]
async fn a_misspelt_keyword_of_a_schema_is_refused() {
    let cases = [
        ("requried = ['n']", "`required`"),
        ("properties = { n = { maximun = 5 } }", "`maximum`"),
        ("properties = { n = { max = 5 } }", "`maximum`"),
        (
            "properties = { n = { items = { max_length = 5 } } }",
            "`maxLength`",
        ),
        (
            "properties = { max = { note = 'a', default = { typ = 1 } } }",
            "",
        ),
    ];
    let tool = "type = 'http'\nurl = 'http://127.0.0.1:1'\ndescription = 'Does it.'";
    let tools = cases.map(|(keys, error)| (format!("{tool}\nparameters = {{ {keys} }}"), error));
    assert_errors(project(), "tools", &tools).await;
    let agents = cases.map(|(keys, error)| (format!("output = {{ {keys} }}"), error));
    assert_errors(project(), "agents", &agents).await;
}

#[tokio::test]
async fn a_comparison_with_a_text_that_an_enum_lacks_is_refused() {
    const SLIP: &str = "is never `biling`, as its `enum` lacks that; did you mean `billing`?";
    const SCHEMA: &str = "{ properties.kind.enum = ['billing', 'other'], properties.n.enum = [1] }";
    let cases = [
        ("$.kind == 'biling'", SLIP),
        ("event.id and not ('biling' != $.kind)", SLIP),
        ("$.kind not in ['other', 'biling']", SLIP),
        ("$.kind in ('biling', 'other')", SLIP),
        ("$.kind in ('billing or other')", ""),
        ("$.kind in ['other', 'billing']", ""),
        ("$.kind | upper == 'BILLING'", ""),
        ("$.kind == 'bill' ~ 'ing'", ""),
        ("'bill' in $.kind", ""),
        ("$.n == '1'", ""),
    ];
    let tables = |variable: &str, table: &dyn Fn(String) -> String| {
        cases.map(|(when, error)| (table(when.replace('$', variable)), error))
    };
    let flows = tables("steps.sort.output", &|when| {
        format!(
            "steps = [{{ name = 'sort', prompt = 'Go.', output = {SCHEMA} }}, {{ name = 'on', prompt = 'Go.', when = \"{when}\" }}]"
        )
    });
    assert_errors(project(), "workflows", &flows).await;
    let lists = tables("item", &|when| {
        format!(
            "steps = [{{ name = 'sort', prompt = 'Go.', output.properties.all.items = {SCHEMA} }},
                {{ name = 'on', prompt = 'Go.', for_each = 'steps.sort.output.all', when = \"{when}\" }}]"
        )
    });
    assert_errors(project(), "workflows", &lists).await;
    let agents = tables("args", &|when| {
        format!("tools = ['file']\nask = [{{ tool = 'file', when = \"{when}\" }}]")
    });
    let tool = format!(
        "[tools.file]\ntype = 'http'\nurl = 'http://127.0.0.1:1'\ndescription = 'Files it.'\nparameters = {SCHEMA}"
    );
    assert_errors(Project::new(&format!("{MODEL}{tool}\n")), "agents", &agents).await;
    let triggers = tables("run.output", &|when| {
        format!(
            "type = 'webhook'\nverify = 'none'\nagent = 'sorter'\ndeliver = [{{ channel = 'out', when = \"{when}\" }}]"
        )
    });
    let agent = format!("[agents.sorter]\noutput = {SCHEMA}\n[channels.out]\ntype = 'log'");
    assert_errors(
        Project::new(&format!("{MODEL}{agent}\n")),
        "triggers",
        &triggers,
    )
    .await;
}

#[tokio::test]
async fn a_misspelt_field_of_a_workflows_input_is_refused() {
    let table = "{ fraud = '{{ event.payload.fraud }}' }";
    for (input, when, error) in [
        (table, "not input.frau", "a step gives it `fraud`"),
        (
            table,
            "input.fraud or input.frau",
            "a step gives it `fraud`",
        ),
        (table, "input.fraud or input.fraud2 | default(0)", ""),
        (
            "{ fruad = 1 }",
            "input.fraud | default(0)",
            "gives it `fruad`",
        ),
        (table, "not input.fraud and not input.optional", ""),
        ("'{{ event.payload }}'", "not input.frau", ""),
    ] {
        let caller = format!(
            "{MODEL}[workflows.outer]\nsteps = [{{ name = 'go', workflow = 'case0', input = {input} }}]\n"
        );
        let steps = format!("steps = [{{ name = 'pay', prompt = 'Go.', when = '{when}' }}]");
        assert_errors(Project::new(&caller), "workflows", &[(steps, error)]).await;
    }
}

#[tokio::test]
async fn a_step_that_can_never_work_is_refused() {
    let cases = [
        (
            "when = 'not steps.each.output.fraud'",
            "`for_each` makes a list",
        ),
        ("when = 'steps.each.output.0.fraud'", ""),
        ("when = 'not steps.each.text.fraud'", "a text has no fields"),
        ("repeat_until = 'steps.own.results'", "has no `for_each`"),
        ("when = 'steps.last.text'", "`last` has not run by then"),
        ("when = 'steps.own.text'", "`own` has not run by then"),
        (
            "when = 'not steps.own', repeat_until = 'steps.own.text'",
            "",
        ),
        ("when = 'steps.look-up.text'", "write `steps['look-up']`"),
        ("tool = 'find'", "`find` requires the argument `email`"),
    ];
    let steps = |keys: &str| {
        let kind = if keys.starts_with("tool") {
            ""
        } else {
            ", prompt = 'Go.'"
        };
        format!(
            "steps = [{{ name = 'each', for_each = 'event.payload', prompt = 'Go.' }}, {{ name = 'look-up', prompt = 'Go.' }},
                {{ name = 'own', {keys}{kind} }}, {{ name = 'last', prompt = 'Go.' }}]"
        )
    };
    let project = Project::new(&format!("{MODEL}{FIND}"));
    let cases = cases.map(|(keys, error)| (steps(keys), error));
    assert_errors(project, "workflows", &cases).await;
}

const FIND: &str = "[tools.find]\ntype = 'http'\nurl = 'http://127.0.0.1:1'\ndescription = 'Finds.'
    bind.shop = 1\nparameters = { required = ['email', 'shop'], properties.email = {} }\n";

#[tokio::test]
async fn a_condition_that_cannot_do_its_job_is_refused() {
    let asks = [
        ("args.emial == 'a'", "did you mean `email`?"),
        ("args.email == 'a' or args.shop > 1", ""),
    ];
    let asks = asks.map(|(when, error)| {
        (
            format!("ask = [{{ tool = 'find', when = \"{when}\" }}]"),
            error,
        )
    });
    assert_errors(Project::new(&format!("{MODEL}{FIND}")), "agents", &asks).await;

    let project = Project::new(&format!(
        "{MODEL}[channels.log]\ntype = 'log'\n[workflows.flow]
        steps = [{{ name = 'sort', prompt = 'Go.', output.properties.urgent = {{}} }}, {{ name = 'say', prompt = 'Go.' }}]\n"
    ));
    let deliveries = [
        (
            "run.status == 'failed'",
            "only a run that is `done` delivers",
        ),
        ("run.status != 'done' and event.payload.a", "it never holds"),
        ("run.status == 'done' and event.payload.a", ""),
        ("run.output.urgent", "that of `say`, and not of `sort`"),
    ];
    let trigger = |when| {
        format!(
            "type = 'schedule'\ncron = '0 3 * * *'\nworkflow = 'flow'\ndeliver = [{{ channel = 'log', when = \"{when}\" }}]"
        )
    };
    let deliveries = deliveries.map(|(when, error)| (trigger(when), error));
    assert_errors(project, "triggers", &deliveries).await;
}

#[tokio::test]
async fn a_template_where_none_is_filled_in_is_refused() {
    const AS_IT_STANDS: &str = "it is not a template";
    let http = "type = 'http'\nurl = 'http://127.0.0.1:1/{{ event.id }}'";
    let command = "type = 'command'\ncommand = ['true']";
    let tools = [
        (
            http,
            "headers.X-Shop = '{{ event.payload.shop }}'",
            AS_IT_STANDS,
        ),
        (http, "headers.X-Id = 'id {{ id }}'", AS_IT_STANDS),
        (command, "env.CUSTOMER = '{{ id | lower }}'", AS_IT_STANDS),
        (command, "env.FORMAT = '{{.State}} {{ name }}'", ""),
    ];
    let rest = "description = 'Does it.'\nparameters.properties.id = {}";
    let tools = tools.map(|(kind, key, error)| (format!("{kind}\n{key}\n{rest}"), error));
    assert_errors(project(), "tools", &tools).await;
    let greeting = "instructions = 'Greet {{ event.payload.name }}.'".to_owned();
    assert_errors(project(), "agents", &[(greeting, AS_IT_STANDS)]).await;
}

#[tokio::test]
async fn a_pipe_without_a_shell_gets_a_warning() {
    let tool = |name, command| {
        format!(
            "[tools.{name}]\ntype = 'command'\neffect = 'read'\ndescription = 'Does it.'\ncommand = {command}\n"
        )
    };
    let tools = [
        tool("pipe", "['ls', '|', 'wc']"),
        tool("variable", "['cat', '$NIGHTDESK_WORKSPACE/a']"),
        tool("sound", "['sh', '-c', 'cat $NIGHTDESK_WORKSPACE/a | wc']"),
    ];
    let warnings = findings(
        &Project::new(&(MODEL.to_owned() + &tools.concat())),
        "warning",
    )
    .await;
    assert_eq!(Vec::from_iter(warnings.keys()), ["pipe", "variable"]);
}

#[tokio::test]
async fn a_misspelt_field_of_a_child_workflows_result_is_refused() {
    let project = Project::new(&format!(
        "{MODEL}[workflows.check]\nsteps = [{{ name = 'a', prompt = 'Go.', output.properties.fraud = {{}} }}]\n"
    ));
    let steps = |child| {
        format!(
            "steps = [{{ name = 'b', prompt = 'Go.' }}, {{ name = 'a', workflow = '{child}', repeat_until = 'not steps.a.output.fruad' }}]"
        )
    };
    let cases = [
        (steps("check"), "did you mean `fraud`?"),
        (steps("case1"), "would run itself"),
    ];
    assert_errors(project, "workflows", &cases).await;
}
