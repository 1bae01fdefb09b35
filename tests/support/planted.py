"""Made-up secrets, drawn at run time, in the places where real ones are found."""

import base64
import json
import string

ALNUM = string.ascii_letters + string.digits
HEX, UPPER, DIGITS = "0123456789abcdef", string.ascii_uppercase + "234567", string.digits
URLSAFE, BASE64 = ALNUM + "-_", ALNUM + "+/"

TOKENS = {
    "anthropic": ("sk-ant-api03-", URLSAFE, 93, "AA"),
    "atlassian": ("ATATT3xFfGF0", URLSAFE, 170, "=", HEX, 8),
    "aws id": ("AKIA", UPPER, 16),
    "azure": ("", ALNUM, 3, "8Q~", ALNUM, 34),
    "databricks": ("dapi", HEX, 32),
    "digitalocean": ("dop_v1_", HEX, 64),
    "discord": ("M", ALNUM, 25, ".G", ALNUM, 5, ".", URLSAFE, 37, "a"),
    "docker": ("dckr_pat_", URLSAFE, 27),
    "github": ("ghp_", ALNUM, 36),
    "github fine": ("github_pat_", ALNUM, 22, "_", ALNUM, 59),
    "gitlab": ("glpat-", URLSAFE, 20),
    "google": ("AIza", URLSAFE, 35),
    "grafana": ("glsa_", ALNUM, 32, "_", HEX, 8),
    "huggingface": ("hf_", string.ascii_letters, 34),
    "jwt": ("eyJ", URLSAFE, 30, ".eyJ", URLSAFE, 80, ".", URLSAFE, 43),
    "linear": ("lin_api_", ALNUM, 40),
    "mailchimp": ("", HEX, 32, "-us14"),
    "notion": ("ntn_", DIGITS, 11, "", ALNUM, 35),
    "npm": ("npm_", ALNUM, 36),
    "openai": ("sk-proj-", URLSAFE, 120),
    "other issuer": ("acme_live_", HEX, 40),
    "headless key": ("MIIEvQIBADANBgkq", BASE64, 300),
    "prefect": ("pnu_", HEX, 36),
    "pypi": ("pypi-AgEIcHlwaS5vcmc", URLSAFE, 100),
    "sendgrid": ("SG.", URLSAFE, 22, ".", URLSAFE, 43),
    "shopify": ("shpat_", HEX, 32),
    "slack": ("xoxb-", DIGITS, 12, "-", DIGITS, 13, "-", ALNUM, 24),
    "stripe": ("sk_live_", ALNUM, 99),
    "supabase": ("sbp_", HEX, 40),
    "telegram": ("", DIGITS, 10, ":AA", URLSAFE, 33),
    "twilio": ("SK", HEX, 32),
    "vault": ("hvs.", URLSAFE, 90),
}
AROUND_TOKENS = ("@@", "Use @@ to sign in.", "first\n@@\nlast", '{"note": "@@"}', "/x?a=@@&b=1")
SECRET = "apiVersion: v1\ndata:\n  conn: @@\nkind: Secret\nmetadata:\n  name: db\ntype: Opaque\n"
PLACES = {
    "aws secret": ("[default]\naws_secret_access_key = @@\n", "base64"),
    "aws answer": ('{"Credentials": {"SecretAccessKey": "@@"}}', "base64"),
    "env password": ("HOME=/root\nDB_PASSWORD=@@\nTERM=xterm", "password"),
    "env words": ("export SMTP_PASSWORD='@@'\r\n", "chosen"),
    "env key": ("DATADOG_KEY=@@\n", "hex"),
    "docker env": ('{"Env": ["MYSQL_ROOT_PASSWORD=@@", "A=b"]}', "password"),
    "yaml": ("db:\n  user: app\n  password: @@\n  port: 5432", "password"),
    "yaml chosen": ("db:\n  password: @@\n", "chosen"),
    "json": ('{"client_secret": "@@", "id": 3}', "alnum"),
    "json in json": (json.dumps({"log": json.dumps({"apiKey": "@@"})}), "alnum"),
    "python": ('SECRET_KEY = "@@"\n', "password"),
    "php": ("define('DB_PASSWORD', '@@');", "password"),
    "properties": ("spring.datasource.password=@@\n", "password"),
    "xml": ("<server><password>@@</password></server>", "alnum"),
    "postgres url": ("postgres://app:@@@db.internal:5432/app", "password"),
    "redis url": ("redis://:@@@cache:6379/0", "alnum"),
    "jdbc": ("jdbc:mysql://db/app?user=app&password=@@&ssl=true", "alnum"),
    "odbc": ("Server=db;User Id=sa;Password=@@;Encrypt=true", "chosen"),
    "azure storage": ("AccountName=a;AccountKey=@@==;EndpointSuffix=core.windows.net", "base64"),
    "bearer": ("curl -H 'Authorization: Bearer @@' localhost", "alnum"),
    "basic": ("Authorization: Basic @@\r\n", "base64"),
    "header": ("X-Api-Key: @@\r\n", "hex"),
    "cookie": ("Set-Cookie: connect.sid=@@; Path=/", "alnum"),
    "flag": ("deploy --password @@ --force", "chosen"),
    "curl": ("curl -u admin:@@ localhost", "alnum"),
    "netrc": ("machine git.internal login me password @@\n", "alnum"),
    "npmrc": ("//packages.internal/:_authToken=@@\n", "hex"),
    "docker login": ('{"auths": {"r.internal": {"auth": "@@"}}}', "base64"),
    "sql": ("CREATE USER app WITH PASSWORD '@@';", "chosen"),
    "pod": ("env:\n- name: API_TOKEN\n  value: @@\n", "alnum"),
    "pod json": (json.dumps([{"name": "DB_PASSWORD", "value": "@@"}], indent=2), "password"),
    "secret yaml": (SECRET, "encoded"),
    "secret manifest": ('kind: Secret\nmetadata:\n  name: a\nstringData:\n  x: "@@"\n', "chosen"),
    "secret json": (json.dumps({"data": {"a": "@@"}, "kind": "Secret"}, indent=4), "encoded"),
    "secret list": (json.dumps({"items": [{"data": {"a": "@@"}, "type": "Opaque"}]}), "encoded"),
    "slack webhook": ("https://hooks.slack.com/services/T01AB/B02CD/@@", "alnum"),
    "wifi": ('network={\n  ssid="home"\n  psk="@@"\n}', "chosen"),
    "ldap": ("binddn cn=app\nbindpw @@\n", "chosen"),
    "redis client": ("redis-cli -h cache -a @@ ping", "chosen"),
    "helm": ("helm install --set auth.rootPassword=@@,replicas=2 db", "chosen"),
    "plist": ("<key>APIKey</key>\t<string>@@</string>", "hex"),
    "parameter store": ('{"Name": "/db/password", "Type": "SecureString", "Value": "@@"}', "hex"),
    "value first": ('{"value": "@@", "key": "DEPLOY_TOKEN"}', "alnum"),
    "header list": ('{"X-Api-Key": ["@@"]}', "hex"),
    "encoded url": ("next=%2Fv1%3Fapi_key%3D@@%26a%3D1", "hex"),
    "markdown": ("**Password:** @@\n", "chosen"),
    "table": ("Key       Value\npassword    @@\n", "chosen"),
    "paging word": ("CURSOR_API_KEY=@@\n", "hex"),
    "web key": ('{"kty": "oct", "k": "@@"}', "alnum"),
    "private key": ("-----BEGIN {0}-----\n@@\n@@\n-----END {0}-----".format("PRIVATE KEY"), "line"),
}


def draw(random, *recipe):
    """Text, then an alphabet and a count, then text again, and so on."""
    text, *rest = recipe or ("",)
    return text + (
        "".join(random.choices(rest[0], k=rest[1])) + draw(random, *rest[2:]) if rest else ""
    )


def value(random, style):
    if style == "chosen":
        word = random.choice(["Winter", "hunter", "Tr0ub4dor", "blueHorse"])
        return word + draw(random, "", DIGITS, 2) + random.choice(["", "!", "#x"])
    if style == "encoded":
        return base64.b64encode(value(random, "chosen").encode()).decode()
    alphabet, size = {
        "password": (ALNUM + "!%^*-_", 16),
        "alnum": (ALNUM, 24),
        "hex": (HEX, 32),
        "base64": (BASE64, 40),
        "line": (BASE64, 64),
    }[style]
    return draw(random, "", ALNUM, 1, "", alphabet, size - 1)


def planted(random):
    """The kind, the secret and a text that holds it, once for each kind."""
    for kind, recipe in TOKENS.items():
        secret = draw(random, *recipe)
        yield kind, secret, random.choice(AROUND_TOKENS).replace("@@", secret)
    for kind, (place, style) in PLACES.items():
        secret = value(random, style)
        yield kind, secret, place.replace("@@", secret)
