@id("shop")
permit (principal in Group::"support", action in Action::"shop", resource);

@id("large-refund") @escalate @reason("Refunds over 100 need a person.")
forbid (principal, action == Action::"shop__refund", resource)
when { context.arguments.amount > 100 };

@id("refund-limit") @reason("Refunds over 500 go through finance.")
forbid (principal, action == Action::"shop__refund", resource)
when { context.arguments.amount > 500 };

@id("order-first") @reason("Look the order up before refunding it.")
forbid (principal, action == Action::"shop__refund", resource)
unless { context.session.tools_used.contains("shop__get_order") };
