/* `stile policy` for people: headings, and under each its lines with their sources. */
#include "policy/base/quote.h"
#include "policy/base/text.h"
#include "policy/claude/claude.h"
#include "policy/names/protected.h"
#include "tools/inspect/listing.h"

enum {
    SOURCE_COLUMN = 44,
    LINE_WIDTH = 74,
};

struct listing_page {
    struct buffer *out;
    bool coloured;
    const char *heading; /* printed with its first line, so that empty sections are left out */
};

/* `source` may be NULL. */
PRINTF_LIKE(3, 4)
static void add_line(struct listing_page *page, const char *source, const char *format, ...)
{
    if (page->heading) {
        colour_add(page->out, page->coloured, COLOUR_BOLD, TAKE(page->heading));
        buffer_add_char(page->out, '\n');
    }
    AUTO_BUFFER struct buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vformat(&text, format, arguments);
    va_end(arguments);
    buffer_add(page->out, "  ");
    quote_printable(page->out, buffer_text(&text));
    if (source) {
        int gap = text.length < SOURCE_COLUMN ? (int)(SOURCE_COLUMN - text.length) : 0;
        buffer_format(page->out, "%*s", gap + 2, "");
        colour_add(page->out, page->coloured, COLOUR_DIM, source);
    }
    buffer_add_char(page->out, '\n');
}

static const char *heading_of(enum rule_kind kind)
{
    if (kind == RULE_SCRATCH)
        return "scratch (the run can make entries, and change only those)";
    return kind == RULE_PRIVATE ? "private (removed at the end)" : inspection_kind_name(kind);
}

static void add_rule(struct listing_page *page, const struct listing_rule *item, const char *home)
{
    AUTO_FREE char *plain = home && item->text[0] == '~' ? text_format("%s%s", home, item->text + 1)
                                                         : copy_string(item->text);
    if (item->path && strcmp(item->path, plain) != 0)
        add_line(page, item->rule->source, "%s = %s", item->text, item->path);
    else
        add_line(page, item->rule->source, "%s", item->text);
    if (item->srt_ignores)
        add_line(page, NULL, "  ^ srt on Linux ignores this: %s", item->srt_ignores);
}

static void add_rules(struct listing_page *page, const struct listing *listing, const char *home)
{
    size_t missing = 0;
    for (size_t i = 0; i < listing->rules.count; i++) {
        const struct listing_rule *item = &listing->rules.items[i];
        if (i == 0 || item->rule->kind != item[-1].rule->kind)
            page->heading = heading_of(item->rule->kind);
        if (item->rule->is_missing)
            missing++;
        else
            add_rule(page, item, home);
        if (missing && (i + 1 == listing->rules.count || item[1].rule->kind != item->rule->kind)) {
            add_line(page, "default profile", "%zu absent credential stores (see --json)", missing);
            missing = 0;
        }
    }
}

static void add_guards(struct listing_page *page)
{
    page->heading = "protected names";
    add_line(page, "built-in", "git's hooks, config and pointers");
    add_line(page, "built-in", "git may check out the versions that you have had or approved");
    AUTO_BUFFER struct buffer line = {0};
    for (const struct protected_name *name = protected_names; name->pattern; name++) {
        buffer_format(&line, "%s%s%s", line.length ? " " : "", name->home_only ? "~/" : "",
                      name->pattern);
        if (!name[1].pattern || line.length + strlen(name[1].pattern) > LINE_WIDTH) {
            add_line(page, NULL, "%s", line.data);
            buffer_truncate(&line, 0);
        }
    }
}

static void add_proxy(struct listing_page *page, const char *scheme, const struct proxy *proxy)
{
    if (proxy->host[0])
        add_line(page, NULL, "%s goes through %s port %d%s", scheme, proxy->host, proxy->port,
                 proxy->credentials ? ", with a password" : "");
}

static void add_relay(struct listing_page *page, const struct listing *listing,
                      const struct policy_relay *relay)
{
    page->heading = "proxies";
    add_proxy(page, "http", &listing->proxies.http);
    add_proxy(page, "https", &listing->proxies.https);
    if (listing->no_proxy)
        add_line(page, NULL, "except %s", listing->no_proxy);
    if (listing->proxies.fault)
        add_line(page, NULL, "nothing goes out: %s", listing->proxies.fault);
    if (relay->http_proxy_port)
        add_line(page, NULL, "httpProxyPort %d", relay->http_proxy_port);
    if (relay->socks_proxy_port)
        add_line(page, NULL, "socksProxyPort %d", relay->socks_proxy_port);
    if (!relay->terminates_tls)
        return;
    page->heading = "TLS";
    add_line(page, NULL, "terminated under %s", relay->ca_cert_path ?: "a CA made for the run");
    for (size_t i = 0; i < relay->excluded_domains.count; i++)
        add_line(page, NULL, "except %s", relay->excluded_domains.items[i]);
    for (size_t i = 0; i < relay->extra_ca_paths.count; i++)
        add_line(page, NULL, "also trusts %s", relay->extra_ca_paths.items[i]);
}

static void add_masks(struct listing_page *page, const struct policy_relay *relay)
{
    page->heading = "masks";
    for (size_t i = 0; i < relay->mask_count; i++) {
        const struct policy_mask *mask = &relay->masks[i];
        AUTO_BUFFER struct buffer hosts = {0};
        for (size_t j = 0; j < mask->hosts.count; j++)
            buffer_format(&hosts, j ? ", %s" : "%s", mask->hosts.items[j]);
        add_line(page, mask->source, "%s, sent to %s", mask->variable ?: mask->path,
                 mask->has_hosts ? hosts.data ?: "no host" : "every allowed host");
    }
}

static void add_extras(struct listing_page *page, const struct inspection *inspection)
{
    const struct policy *policy = inspection->policy;
    page->heading = "ignoreViolations";
    for (size_t i = 0; i < policy->muting_count; i++)
        add_line(page, NULL, "%s: %s", policy->mutings[i].command, policy->mutings[i].target);
    page->heading = "variables";
    for (size_t i = 0; i < inspection->options.variables.list.count; i++) {
        const struct preset_variable *variable = &inspection->options.variables.list.items[i];
        add_line(page, variable->source, "%s%s=%s", variable->name, variable->appends ? "+" : "",
                 variable->value);
    }
}

static void add_commands(struct listing_page *page, const char *label, const claude_rules *rules)
{
    for (size_t i = 0; i < rules->count; i++)
        add_line(page, rules->items[i].source, "%s %s", label, rules->items[i].text);
}

static void add_switch(struct listing_page *page, const char *name, bool is_on)
{
    add_line(page, NULL, "%s: %s", name, is_on ? "true" : "false");
}

static void add_claude(struct listing_page *page, const struct claude_modes *modes)
{
    if (!modes)
        return;
    page->heading = "Claude Code's hook and shell prefix";
    add_switch(page, "enabled", modes->enabled);
    add_switch(page, "autoAllowBashIfSandboxed", modes->auto_allow);
    add_switch(page, "allowUnsandboxedCommands", modes->allow_unsandboxed);
    add_commands(page, "exclude", &modes->excluded);
    add_commands(page, "deny", &modes->denied);
    add_commands(page, "ask", &modes->asked);
}

void listing_add_text(const struct listing *listing, struct inspection *inspection)
{
    struct listing_page page = {&inspection->out, colour_is_wanted(STDOUT_FILENO)};
    add_rules(&page, listing, policy_home(inspection->policy));
    if (!policy_switches(inspection->policy)->files_disabled)
        add_guards(&page);
    page.heading = "switches";
    for (size_t i = 0; i < COUNT_OF(listing->switches); i++)
        add_switch(&page, listing->switches[i].name, listing->switches[i].is_on);
    add_relay(&page, listing, policy_relay(inspection->policy));
    add_masks(&page, policy_relay(inspection->policy));
    add_extras(&page, inspection);
    if (!inspection->is_inside)
        add_claude(&page, claude_modes(inspection->options.builder));
    page.heading = "reads";
    add_line(&page, NULL, "checked by the %s: %s",
             listing->supervised_reads ? "supervisor" : "kernel", listing->reads_reason.data);
}
