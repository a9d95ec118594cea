#include "supervisor/explain/explain.h"
#include "supervisor/report/remedy.h"

void explanation_free(struct explanation *explanation)
{
    buffer_free(&explanation->target);
    buffer_free(&explanation->subject);
    buffer_free(&explanation->remedy);
    buffer_free(&explanation->notes);
}

void explanation_note(struct explanation *explanation, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    buffer_vformat(&explanation->notes, format, arguments);
    va_end(arguments);
    buffer_add_char(&explanation->notes, '\0');
}

void explanation_advise(struct explanation *explanation, const struct session *session)
{
    const struct buffer *subject =
        explanation->subject.length ? &explanation->subject : &explanation->target;
    if (explanation->verdict.allow)
        return;
    struct advisor advisor = remedy_advisor(session);
    struct event event = {.verdict = explanation->verdict, .path = subject->data};
    AUTO_REMEDY struct remedy remedy = {0};
    remedy_find(session, &advisor, &event, buffer_text(subject), &remedy);
    buffer_add(&explanation->remedy, buffer_text(&remedy.text));
    advisor_free(&advisor);
}
