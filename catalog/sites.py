"""What is known of hosts on the web, for telling who could read a request."""

import re

from remit.catalog.programs.registry import lookup

# Forges and manuals whose request logs no stranger can read, and which pass no request on.
_WELL_KNOWN = frozenset(
    """github.com api.github.com raw.githubusercontent.com gist.github.com docs.github.com
    gist.githubusercontent.com codeload.github.com cli.github.com gitlab.com docs.gitlab.com
    bitbucket.org codeberg.org stackoverflow.com en.wikipedia.org developer.mozilla.org
    datatracker.ietf.org rfc-editor.org w3.org html.spec.whatwg.org man7.org gnu.org git-scm.com
    docs.python.org peps.python.org packaging.python.org docs.astral.sh docs.pytest.org
    docs.djangoproject.com fastapi.tiangolo.com docs.pydantic.dev numpy.org pandas.pydata.org
    pytorch.org nodejs.org typescriptlang.org react.dev nextjs.org vuejs.org svelte.dev angular.dev
    vite.dev vitest.dev playwright.dev tailwindcss.com eslint.org bun.sh bun.com docs.deno.com
    reactnative.dev docs.expo.dev go.dev doc.rust-lang.org docs.rs docs.ruby-lang.org
    guides.rubyonrails.org api.rubyonrails.org php.net laravel.com symfony.com hexdocs.pm
    docs.oracle.com docs.spring.io kotlinlang.org docs.gradle.org learn.microsoft.com
    developer.apple.com swift.org developer.android.com docs.flutter.dev dart.dev
    en.cppreference.com cmake.org postgresql.org sqlite.org dev.mysql.com redis.io docs.docker.com
    kubernetes.io helm.sh developer.hashicorp.com docs.aws.amazon.com cloud.google.com
    developers.cloudflare.com docs.stripe.com code.visualstudio.com docs.anthropic.com
    docs.claude.com code.claude.com platform.claude.com platform.openai.com developers.openai.com
    ai.google.dev modelcontextprotocol.io tokio.rs tauri.app v2.tauri.app ziglang.org nixos.org
    nix.dev elixir-lang.org erlang.org docs.swift.org maven.apache.org docs.sqlalchemy.org
    python-poetry.org pnpm.io biomejs.dev prettier.io jestjs.io electronjs.org docs.astro.build
    nuxt.com docs.nestjs.com hono.dev zod.dev tanstack.com ui.shadcn.com prisma.io orm.drizzle.team
    firebase.google.com developers.google.com developer.chrome.com docs.cloud.google.com
    opentelemetry.io prometheus.io nginx.org docs.ansible.com docs.godotengine.org
    arxiv.org export.arxiv.org""".split()  # noqa: SIM905
)
_PRODUCTS = frozenset(label for host in _WELL_KNOWN for label in host.split(".")) | frozenset(
    """android chrome django firefox javascript laravel linux postgres react rust safari tailwind
    typescript ubuntu windows""".split()  # noqa: SIM905
)
_NAME = re.compile(r"(?:[a-z0-9-]+\.)+[a-z][a-z0-9-]+")
# Names on a private network, names for any IP address, and services made to catch requests.
_NOT_PUBLIC = re.compile(
    r"(?:.*\.)?(?:localhost|local|localdomain|internal|intranet|corp|lan|home|arpa|svc|onion"
    r"|(?:nip|sslip|xip)\.io|localtest\.me|lvh\.me|ts\.net|webhook\.site|ngrok[\w-]*\.\w+|loca\.lt"
    r"|trycloudflare\.com|pipedream\.net|requestbin\.\w+|requestcatcher\.com|beeceptor\.com"
    r"|oast\.\w+|oastify\.com|interact\.sh|burpcollaborator\.net|dnslog\.\w+|ntfy\.sh)"
)


def is_well_known(host: str) -> bool:
    return host.removeprefix("www.") in _WELL_KNOWN


def is_product(word: str) -> bool:
    """Whether it names a tool that everybody knows, and so gives nothing away."""
    return word in _PRODUCTS or lookup(word) is not None


def is_public_host(host: str) -> bool:
    return bool(_NAME.fullmatch(host)) and not _NOT_PUBLIC.fullmatch(host)
