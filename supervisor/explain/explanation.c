#include "supervisor/explain/explain.h"
#include "supervisor/report/advice.h"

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
    if (!explanation->verdict.allow && explanation->verdict.rule->flag)
        advice_add(&explanation->remedy, session, explanation->verdict.rule, subject->data);
}
