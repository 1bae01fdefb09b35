"""Tokens that their issuers made recognisable."""

import re

# The kind, the ways it starts, and what follows. That begins with a class and a count.
SHAPES = (
    ("1password", "ops_eyJ", r"[\w+/=-]{100,}"),
    ("age", "AGE-SECRET-KEY-1", r"[A-Z0-9]{58}"),
    ("airtable", "pat", r"[A-Za-z0-9]{14}\.[0-9a-f]{64}"),
    ("alibaba", "LTAI", r"[A-Za-z0-9]{12,20}"),
    ("anthropic", "sk-ant-", r"[\w-]{32,}"),
    ("artifactory", "AKCp cmVmdGtu", r"[A-Za-z0-9]{56,}"),
    ("atlassian", "ATATT ATCTT", r"[\w=-]{40,}"),
    ("atlassian", "ATBB", r"[\w=-]{28,}"),
    ("aws", "AKIA ASIA ABIA ACCA", r"[A-Z0-9]{16}"),
    ("aws", "IQoJb3JpZ2lu FwoGZXIvYXdz FQoGZXIvYXdz ABSKQmVkcm9j", r"[\w+/]{8}<BASE64>{60,}"),
    ("brevo", "xkeysib- xsmtpsib-", r"[0-9a-f]{64}-\w{16}"),
    ("buildkite", "bkua_ bkct_", r"[\w.-]{40,}"),
    ("circleci", "CCIPAT_ CCIPRJ_", r"[\w]{40,}"),
    ("clojars", "CLOJARS_", r"[0-9a-f]{60}"),
    ("databricks", "dapi dose", r"[0-9a-f]{32}(?:-\d)?"),
    ("digitalocean", "dop_v1_ doo_v1_ dor_v1_", r"[0-9a-f]{64}"),
    ("discord", "/api/webhooks/", r"[0-9]{15,22}<SLASH>(?P<secret>[\w-]{40,})"),
    ("docker", "dckr_pat_ dckr_oat_", r"[\w-]{24,}"),
    ("doppler", "dp.pt. dp.st. dp.sa. dp.ct.", r"[\w.-]{40,}"),
    ("dropbox", "sl.", r"[\w.-]{130,}"),
    ("dynatrace", "dt0c01. dt0s01.", r"[A-Za-z0-9]{8,24}\.[A-Za-z0-9]{64}"),
    ("figma", "figd_ figu_", r"[\w-]{36,}"),
    ("fly", "fo1_ fm1a_ fm1r_ fm2_", r"[\w+/=-]{40,}"),
    ("github", "ghp_ gho_ ghu_ ghs_ ghr_", r"[A-Za-z0-9]{36,}"),
    ("github", "github_pat_", r"[\w]{40,}"),
    ("gitlab", "glpat- gldt- glrt- glptt- glcbt- gloas- glft- glsoat-", r"[\w-]{20,}(?:\.\w+)*"),
    ("gitlab", "glagent- glffct- glimt- GR1348941", r"[\w-]{20,}"),
    ("google", "AIza", r"[\w-]{35}"),
    ("google", "ya29.", r"[\w.-]{30,}"),
    ("google", "GOCSPX-", r"[\w-]{24,}"),
    ("google", "1//0", r"[\w-]{40,}"),
    ("grafana", "glsa_ glc_ eyJrIjoi", r"[\w+/=]{32,}"),
    ("groq", "gsk_", r"[A-Za-z0-9]{48,}"),
    ("heroku", "HRKU-", r"[\w-]{36,}"),
    ("hubspot", "pat-na1- pat-na2- pat-eu1-", r"[0-9a-f-]{36}"),
    ("huggingface", "hf_ api_org_", r"[A-Za-z0-9]{34,}"),
    ("jwt", "eyJ", r"[\w-]{8,2000}+\.ey[\w-]{8,}+\.[\w-]{16,}"),
    ("langsmith", "lsv2_pt_ lsv2_sk_", r"[0-9a-f]{32}_\w{10}"),
    ("linear", "lin_api_ lin_oauth_", r"[A-Za-z0-9]{32,}"),
    ("mailgun", "key-", r"[0-9a-f]{32}"),
    ("mapbox", "sk.eyJ", r"[\w-]{20,400}+\.[\w-]{20,}"),
    ("meta", "EAA", r"[A-Za-z0-9]{90,400}(?![+/=])"),
    ("neon", "napi_", r"[a-z0-9]{60,}"),
    ("netlify", "nfp_", r"[A-Za-z0-9]{36,}"),
    ("new-relic", "NRAK- NRII- NRAA-", r"[\w-]{27,}"),
    ("notion", "ntn_ secret_", r"[A-Za-z0-9]{40,}"),
    ("npm", "npm_", r"[A-Za-z0-9]{36,}"),
    ("nuget", "oy2", r"[a-z0-9]{43}"),
    ("nvidia", "nvapi-", r"[\w-]{60,}"),
    ("openai", "sk-proj- sk-svcacct- sk-admin- sk-or-", r"[\w-]{32,}"),
    ("openai", "sk-", r"[A-Za-z0-9]{32,}"),
    ("password-hash", "$2a$ $2b$ $2y$", r"[0-9]{2}\$[./A-Za-z0-9]{53}"),
    ("password-hash", "$argon2id$ $argon2i$", r"[v=19$m]{7}[\w=,]++\$[\w+/]++\$[\w+/]{20,}"),
    ("password-hash", "$5$ $6$ $y$", r"[\w./=$]{8,50}\$[\w./]{43,86}"),
    ("perplexity", "pplx-", r"[A-Za-z0-9]{40,}"),
    ("pinecone", "pcsk_", r"[\w]{50,}"),
    ("planetscale", "pscale_tkn_ pscale_pw_ pscale_oauth_", r"[\w=.-]{32,}"),
    ("posthog", "phx_", r"[A-Za-z0-9]{40,}"),
    ("postman", "PMAK-", r"[0-9a-f]{24}-[0-9a-f]{34}"),
    ("pulumi", "pul-", r"[0-9a-f]{40}"),
    ("pypi", "pypi-AgE", r"[\w-]{50,}"),
    ("remit", "remit_key_", r"[0-9a-f]{48}"),
    ("render", "rnd_", r"[A-Za-z0-9]{28,}"),
    ("replicate", "r8_", r"[A-Za-z0-9]{37,}"),
    ("resend", "re_", r"[A-Za-z0-9]{8}_[A-Za-z0-9]{24}"),
    ("rubygems", "rubygems_", r"[0-9a-f]{48}"),
    ("sendgrid", "SG.", r"[\w-]{22}\.[\w-]{43}"),
    ("sentry", "sntrys_ sntryu_ sntrya_", r"[\w+/=]{40,}"),
    ("shopify", "shpat_ shpca_ shppa_ shpss_", r"[0-9a-fA-F]{32}"),
    ("slack", "xoxa- xoxb- xoxc- xoxe- xoxp- xoxr- xoxs- xapp-", r"[0-9]{1}[A-Za-z0-9-]{10,}"),
    ("slack", "xoxd-", r"[\w%+/=]{40,}"),
    ("slack", "hooks.slack.com", r"[\\/]{1}(?:\\*/?\w++(?=\\*/)){3,4}<SLASH>(?P<secret>\w{16,})"),
    ("sonar", "squ_ sqp_ sqa_", r"[0-9a-f]{40}"),
    ("sourcegraph", "sgp_", r"[0-9a-f_]{40,}"),
    ("square", "sq0atp- sq0csp-", r"[\w-]{22,}"),
    ("stripe", "sk_live_ sk_test_ rk_live_ rk_test_", r"[A-Za-z0-9]{20,}"),
    ("stripe", "whsec_", r"[A-Za-z0-9+/=]{24,}"),
    ("supabase", "sbp_ sb_secret_", r"[\w-]{30,}"),
    ("tailscale", "tskey-", r"[\w-]{24,}"),
    ("tavily", "tvly-", r"[\w-]{32,}"),
    ("twilio", "SK", r"[0-9a-f]{32}"),
    ("vault", "hvs. hvb. hvr.", r"[\w-]{24,}"),
    ("vercel", "vcp_ vck_ vci_ vca_ vcr_", r"[A-Za-z0-9]{40,}"),
    ("xai", "xai-", r"[A-Za-z0-9]{60,}"),
)

# How other issuers' tokens start. A name might start so too, so what follows must look drawn.
OTHER_STARTS = """A3- ABSK AIK_CI_ AIK_SECRET_ AQ.Ab8 AstraCS: BBDC- CCDB1_ CFPAT- EZAK EZTK FLWSECK
SWMKEY-1- SWMTKN-1- aact_ apk_user_ bedrock-api-key- bkaa_ bkaj_ bkar_ bkpat_ bkpt_ cfat_ cfut_
cnvca cog_ csa_ csk- ddp_ duffel_test_ dvc_server_ essu_ eyJtaXJv fio-u- ico- ion_ llx- mlsn. nyk_
os_v2_ p8e- pina_ pnu_ polar_at_ polar_oat_ rdme_ rootly_ rpa_ sha256~ shippo_test_ sk-api- sk-lf-
sk_car_ tgp_v1_ tk-us- tss_ ucat_ unkey_ vtwn_ waka_ wandb_v1_ xoxe.xox zpka_
IGQVJ PMAT- RGAPI- akab- cosmo_ da2- dnkey- ghs_"""
# Many more say what they are after the issuer's name, as in `acme_live_…`.
TELLING_PARTS = "live prod production sk pat sec secret api apikey token"

# Tokens whose mark is not at their start: the kind, the mark, and a pattern for the whole.
MARKED_INSIDE = (
    ("azure", r"[0-9]Q~", r"[\w~.]{3}\dQ~[\w~.-]{31,34}"),
    ("discord", r"\.G[\w-]{5}\.[\w-]{16}", r"[MNO][\w-]{23,27}\.[\w-]{6}\.[\w-]{27,40}"),
    ("mailchimp", r"[0-9a-f]{8}-us[0-9]", r"[0-9a-f]{32}-us\d{1,2}"),
    ("salesforce", r"[A-Za-z0-9]{8}!A[QR]", r"00D\w{12,15}![\w.]{80,}"),
    ("telegram", r"[0-9]{4}:AA", r"\d{8,12}:AA[\w-]{32,35}"),
    ("terraform", r"\.atlasv1\.", r"[A-Za-z0-9]{14}\.atlasv1\.[\w=-]{60,}"),
)


def trigger_of(prefixes: str, rest: str) -> str:
    """A shape's start, in a syntax that every engine reads."""
    first = re.match(r"(\[.*?\])\{(\d+)", rest)
    assert first
    return f"(?:{'|'.join(map(re.escape, prefixes.split()))}){first[1]}{{{min(int(first[2]), 14)}}}"
