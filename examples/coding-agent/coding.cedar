@id("project")
permit (principal in Group::"developers", action, resource in Resource::"/srv/app");

// Hosts, and commands that name no file. Whatever sends is held by the agent's threshold.
@id("not-files")
permit (principal in Group::"developers", action in Action::"shell", resource)
when { resource.kind != "file" };

@id("workflows") @escalate @reason("CI workflows run with the repository's secrets.")
forbid (principal, action, resource in Resource::"/srv/app/.github/workflows")
when { resource.named && ["write", "delete"].contains(resource.access) };

@id("test-before-push") @reason("Run the tests first.")
forbid (principal, action, resource)
when { context.programs.contains("git push") }
unless { context.session.programs_used.containsAny(["pytest", "npm test", "cargo test"]) };
