/* `stile policy --json`. Keys may be added, but any other change needs a new FORMAT. */
#include "policy/base/json_writer.h"
#include "policy/claude/claude.h"
#include "policy/names/protected.h"
#include "tools/inspect/listing.h"

enum {
    FORMAT = 1,
};

static void add_rules(struct buffer *out, const struct listing *listing)
{
    json_open(out, "rules", '[');
    for (size_t i = 0; i < listing->rules.count; i++) {
        const struct listing_rule *item = &listing->rules.items[i];
        json_open(out, NULL, '{');
        json_put_string(out, "list", inspection_kind_name(item->rule->kind));
        json_put_string(out, "rule", item->text);
        json_put_string(out, "path", item->path);
        json_put_flag(out, "glob", item->rule->is_glob);
        json_put_string(out, "source", item->rule->source);
        json_put_string(out, "advice", item->rule->advice);
        json_put_string(out, "srtIgnores", item->srt_ignores);
        json_close(out, '}');
    }
    json_close(out, ']');
    json_open(out, "protectedNames", '[');
    for (const struct protected_name *name = protected_names; name->pattern; name++) {
        json_open(out, NULL, '{');
        json_put_string(out, "name", name->pattern);
        json_put_flag(out, "homeOnly", name->home_only);
        json_close(out, '}');
    }
    json_close(out, ']');
}

static void add_words(struct buffer *out, const char *key, const struct policy_words *words)
{
    json_open(out, key, '[');
    for (size_t i = 0; i < words->count; i++)
        json_put_string(out, NULL, words->items[i]);
    json_close(out, ']');
}

static void add_proxy(struct buffer *out, const char *key, const struct proxy *proxy,
                      bool is_inside)
{
    if (!proxy->host[0]) {
        json_put_string(out, key, NULL);
        return;
    }
    json_open(out, key, '{');
    json_put_string(out, "host", proxy->host);
    json_put_number(out, "port", proxy->port);
    if (is_inside)
        json_put_string(out, "hasCredentials", NULL);
    else
        json_put_flag(out, "hasCredentials", proxy->credentials);
    json_close(out, '}');
}

static void add_relay(struct buffer *out, const struct listing *listing,
                      const struct policy_relay *relay, bool is_inside)
{
    json_open(out, "proxies", '{');
    add_proxy(out, "http", &listing->proxies.http, is_inside);
    add_proxy(out, "https", &listing->proxies.https, is_inside);
    json_put_string(out, "noProxy", listing->no_proxy);
    json_put_string(out, "fault", listing->proxies.fault);
    json_put_number(out, "httpProxyPort", relay->http_proxy_port);
    json_put_number(out, "socksProxyPort", relay->socks_proxy_port);
    json_close(out, '}');
    json_open(out, "tls", '{');
    json_put_flag(out, "terminate", relay->terminates_tls);
    json_put_string(out, "caCertPath", relay->ca_cert_path);
    json_put_string(out, "caKeyPath", relay->ca_key_path);
    add_words(out, "excludeDomains", &relay->excluded_domains);
    add_words(out, "extraCaCertPaths", &relay->extra_ca_paths);
    json_close(out, '}');
}

static void add_masks(struct buffer *out, const struct policy_relay *relay)
{
    static const char *const choices[] = {
        [NO_MATCH_ERROR] = "error", [NO_MATCH_WARN] = "warn", [NO_MATCH_DENY] = "deny"};
    json_open(out, "masks", '[');
    for (size_t i = 0; i < relay->mask_count; i++) {
        const struct policy_mask *mask = &relay->masks[i];
        json_open(out, NULL, '{');
        json_put_string(out, "name", mask->variable);
        json_put_string(out, "path", mask->path);
        json_put_string(out, "extract", mask->extract);
        json_put_string(out, "onExtractNoMatch", choices[mask->on_no_match]);
        if (mask->has_hosts)
            add_words(out, "injectHosts", &mask->hosts);
        else
            json_put_string(out, "injectHosts", NULL);
        json_put_string(out, "source", mask->source);
        json_close(out, '}');
    }
    json_close(out, ']');
}

static void add_extras(struct buffer *out, const struct inspection *inspection)
{
    const struct policy *policy = inspection->policy;
    json_open(out, "ignoreViolations", '[');
    for (size_t i = 0; i < policy->muting_count; i++) {
        json_open(out, NULL, '{');
        json_put_string(out, "command", policy->mutings[i].command);
        json_put_string(out, "target", policy->mutings[i].target);
        json_close(out, '}');
    }
    json_close(out, ']');
    json_open(out, "variables", '[');
    for (size_t i = 0; i < inspection->options.variables.list.count; i++) {
        const struct preset_variable *variable = &inspection->options.variables.list.items[i];
        json_open(out, NULL, '{');
        json_put_string(out, "name", variable->name);
        json_put_string(out, "value", variable->value);
        json_put_flag(out, "appends", variable->appends);
        json_put_string(out, "source", variable->source);
        json_close(out, '}');
    }
    json_close(out, ']');
}

static void add_commands(struct buffer *out, const char *key, const claude_rules *rules)
{
    json_open(out, key, '[');
    for (size_t i = 0; i < rules->count; i++) {
        json_open(out, NULL, '{');
        json_put_string(out, "rule", rules->items[i].text);
        json_put_string(out, "source", rules->items[i].source);
        json_close(out, '}');
    }
    json_close(out, ']');
}

static void add_claude(struct buffer *out, const struct claude_modes *modes)
{
    if (!modes) {
        json_put_string(out, "claude", NULL);
        return;
    }
    json_open(out, "claude", '{');
    json_put_flag(out, "enabled", modes->enabled);
    json_put_flag(out, "autoAllowBashIfSandboxed", modes->auto_allow);
    json_put_flag(out, "allowUnsandboxedCommands", modes->allow_unsandboxed);
    add_commands(out, "excludedCommands", &modes->excluded);
    add_commands(out, "deny", &modes->denied);
    add_commands(out, "ask", &modes->asked);
    json_close(out, '}');
}

void listing_add_json(const struct listing *listing, struct inspection *inspection)
{
    struct buffer *out = &inspection->out;
    json_open(out, NULL, '{');
    json_put_number(out, "format", FORMAT);
    json_put_string(out, "cwd", policy_cwd(inspection->policy));
    json_put_flag_if_set(out, "inside", inspection->is_inside);
    add_rules(out, listing);
    json_open(out, "switches", '{');
    for (size_t i = 0; i < COUNT_OF(listing->switches); i++)
        json_put_flag(out, listing->switches[i].name, listing->switches[i].is_on);
    json_close(out, '}');
    json_open(out, "reads", '{');
    json_put_string(out, "checkedBy", listing->supervised_reads ? "supervisor" : "kernel");
    json_put_string(out, "why", buffer_text(&listing->reads_reason));
    json_close(out, '}');
    add_relay(out, listing, policy_relay(inspection->policy), inspection->is_inside);
    add_masks(out, policy_relay(inspection->policy));
    add_extras(out, inspection);
    add_claude(out, inspection->is_inside ? NULL : claude_modes(inspection->options.builder));
    inspection_put_strings(out, "warnings", &inspection->warnings);
    json_close(out, '}');
    buffer_add_char(out, '\n');
}
