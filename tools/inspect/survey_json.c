/* `stile policy --json`. Within a format, keys are only ever added. */
#include "policy/claude/claude.h"
#include "policy/names/protected.h"
#include "tools/inspect/listing.h"
#include "tools/inspect/survey.h"

enum {
    FORMAT = 1,
};

static void add_rules(struct buffer *out, const struct survey *survey)
{
    emit_open(out, "rules", '[');
    for (size_t i = 0; i < survey->rules.count; i++) {
        const struct survey_rule *item = &survey->rules.items[i];
        emit_open(out, NULL, '{');
        emit_string(out, "list", listing_kind_name(item->rule->kind));
        emit_string(out, "rule", item->text);
        emit_string(out, "path", item->path);
        emit_flag(out, "glob", item->rule->is_glob);
        emit_string(out, "source", item->rule->source);
        emit_string(out, "advice", item->rule->advice);
        emit_string(out, "srtIgnores", item->srt_ignores);
        emit_close(out, '}');
    }
    emit_close(out, ']');
    emit_open(out, "protectedNames", '[');
    for (const struct protected_name *name = protected_names; name->pattern; name++) {
        emit_open(out, NULL, '{');
        emit_string(out, "name", name->pattern);
        emit_flag(out, "homeOnly", name->home_only);
        emit_close(out, '}');
    }
    emit_close(out, ']');
}

static void add_words(struct buffer *out, const char *key, const struct policy_words *words)
{
    emit_open(out, key, '[');
    for (size_t i = 0; i < words->count; i++)
        emit_string(out, NULL, words->items[i]);
    emit_close(out, ']');
}

static void add_proxy(struct buffer *out, const char *key, const struct proxy *proxy)
{
    if (!proxy->host[0]) {
        emit_string(out, key, NULL);
        return;
    }
    emit_open(out, key, '{');
    emit_string(out, "host", proxy->host);
    emit_number(out, "port", proxy->port);
    emit_flag(out, "hasCredentials", proxy->credentials);
    emit_close(out, '}');
}

static void add_relay(struct buffer *out, const struct survey *survey,
                      const struct policy_relay *relay)
{
    emit_open(out, "proxies", '{');
    add_proxy(out, "http", &survey->proxies.http);
    add_proxy(out, "https", &survey->proxies.https);
    emit_string(out, "noProxy", survey->no_proxy);
    emit_string(out, "fault", survey->proxies.fault);
    emit_number(out, "httpProxyPort", relay->http_proxy_port);
    emit_number(out, "socksProxyPort", relay->socks_proxy_port);
    emit_close(out, '}');
    emit_open(out, "tls", '{');
    emit_flag(out, "terminate", relay->terminates_tls);
    emit_string(out, "caCertPath", relay->ca_cert_path);
    emit_string(out, "caKeyPath", relay->ca_key_path);
    add_words(out, "excludeDomains", &relay->excluded_domains);
    add_words(out, "extraCaCertPaths", &relay->extra_ca_paths);
    emit_close(out, '}');
}

static void add_masks(struct buffer *out, const struct policy_relay *relay)
{
    static const char *const choices[] = {
        [NO_MATCH_ERROR] = "error", [NO_MATCH_WARN] = "warn", [NO_MATCH_DENY] = "deny"};
    emit_open(out, "masks", '[');
    for (size_t i = 0; i < relay->mask_count; i++) {
        const struct policy_mask *mask = &relay->masks[i];
        emit_open(out, NULL, '{');
        emit_string(out, "name", mask->variable);
        emit_string(out, "path", mask->path);
        emit_string(out, "extract", mask->extract);
        emit_string(out, "onExtractNoMatch", choices[mask->on_no_match]);
        if (mask->has_hosts)
            add_words(out, "injectHosts", &mask->hosts);
        else
            emit_string(out, "injectHosts", NULL);
        emit_string(out, "source", mask->source);
        emit_close(out, '}');
    }
    emit_close(out, ']');
}

static void add_extras(struct buffer *out, const struct inspection *inspection)
{
    const char *command, *target;
    emit_open(out, "ignoreViolations", '[');
    for (size_t i = 0; listing_muting(inspection->policy, i, &command, &target); i++) {
        emit_open(out, NULL, '{');
        emit_string(out, "command", command);
        emit_string(out, "target", target);
        emit_close(out, '}');
    }
    emit_close(out, ']');
    emit_open(out, "variables", '[');
    for (size_t i = 0; i < inspection->options.variables.list.count; i++) {
        const struct preset_variable *variable = &inspection->options.variables.list.items[i];
        emit_open(out, NULL, '{');
        emit_string(out, "name", variable->name);
        emit_string(out, "value", variable->value);
        emit_flag(out, "appends", variable->appends);
        emit_string(out, "source", variable->source);
        emit_close(out, '}');
    }
    emit_close(out, ']');
}

static void add_commands(struct buffer *out, const char *key, const claude_rules *rules)
{
    emit_open(out, key, '[');
    for (size_t i = 0; i < rules->count; i++) {
        emit_open(out, NULL, '{');
        emit_string(out, "rule", rules->items[i].text);
        emit_string(out, "source", rules->items[i].source);
        emit_close(out, '}');
    }
    emit_close(out, ']');
}

static void add_claude(struct buffer *out, const struct claude_modes *modes)
{
    if (!modes) {
        emit_string(out, "claude", NULL);
        return;
    }
    emit_open(out, "claude", '{');
    emit_flag(out, "enabled", modes->enabled);
    emit_flag(out, "autoAllowBashIfSandboxed", modes->auto_allow);
    emit_flag(out, "allowUnsandboxedCommands", modes->allow_unsandboxed);
    add_commands(out, "excludedCommands", &modes->excluded);
    add_commands(out, "deny", &modes->denied);
    add_commands(out, "ask", &modes->asked);
    emit_close(out, '}');
}

void survey_add_json(const struct survey *survey, struct inspection *inspection)
{
    struct buffer *out = &inspection->out;
    emit_open(out, NULL, '{');
    emit_number(out, "format", FORMAT);
    emit_string(out, "cwd", policy_cwd(inspection->policy));
    add_rules(out, survey);
    emit_open(out, "switches", '{');
    for (size_t i = 0; i < COUNT_OF(survey->switches); i++)
        emit_flag(out, survey->switches[i].name, survey->switches[i].is_on);
    emit_close(out, '}');
    emit_open(out, "reads", '{');
    emit_string(out, "checkedBy", survey->supervised_reads ? "supervisor" : "kernel");
    emit_string(out, "why", buffer_text(&survey->reads_reason));
    emit_close(out, '}');
    add_relay(out, survey, policy_relay(inspection->policy));
    add_masks(out, policy_relay(inspection->policy));
    add_extras(out, inspection);
    add_claude(out, claude_modes(inspection->options.builder));
    emit_strings(out, "warnings", &inspection->warnings);
    emit_close(out, '}');
    buffer_add_char(out, '\n');
}
