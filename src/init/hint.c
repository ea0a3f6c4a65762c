#include "init/hint.h"

#include <glib.h>

static const char *const PATTERNS[] = {
    [HINT_FOLLOW] = "follow(?!er)|subscri|attention|watch|关注",
    [HINT_FANS] = "fans?(?![a-z])|fans|follower|subscriber|followed_?by|粉丝",
    [HINT_IDOLS] =
        "following|followee|followed(?!_?by)|follows|follow_?(count|num|cnt)|follow:|关注",
    [HINT_FRIEND] = "friend|buddy|contact|好友|朋友",
    [HINT_REQUEST] = "request|(?<![a-z])req(?![a-z])|appl(y|ies|ication)|invit|申请|请求",
    [HINT_BLOCK] = "block(s|ed|list)?(?![a-z])|black|(?<![a-z])ban(s|ned)?(?![a-z])|(?<![a-z])mute|"
                   "ignor|shield|黑|屏蔽",
    [HINT_USER] = "user|member|account|profile|people|person|用户|会员",
    [HINT_USERS_TABLE] = "^([a-z]{1,3}_)?(user|account|member)s?$",
    [HINT_USER_KIND] = "(^|\\W)(users?|person|people|member|account|profile)$",
    [HINT_USER_ID] = "user|member|account|profile|[uf]id$|owner|friend|fan|follow|block(er|ed|ee)|"
                     "target|^(from|to)(_|id$|$)|person|用户",
    [HINT_THING_ID] = "post|thread|topic|forum|item|page|group|tag|repo|issue|comment|article|"
                      "video|note|style|^[a-eg-tv-z]id$|^b?block_?id$",
    [HINT_ID] = "(^.?|_)id$|(?-i:[a-z]I[dD])$",
    [HINT_ACTOR] = "(user|member|account|author|owner|poster)_?id$|^uid$|用户",
    [HINT_COUNTED] = "like|star(?!t)|watch|follow|fans|comment|repl|favou?r|vote",
    [HINT_COUNT] = "count|cnt|num|total|s$|s_(received|given)",
    [HINT_MODE] = "(^|_)mode$",
    [HINT_BACKUP] =
        "(^|_)(bak|backup|old|te?mp|copy|archive|history|logs?|gho)\\d*($|_)|\\d{6}|备份",
    [HINT_SWITCH] =
        "del|cancel|remov|activ|valid|[ns]abled?$|discard|archiv|revok|^yn$|删除|取消|有效",
    [HINT_FREE_TEXT] =
        "(remark|note|nick|name|memo|comment|alias|title|avatar)s?(_?(text|url))?$|备注|昵称",
    [HINT_BOOKKEEPING] = "update|modif|change|creat|version|tenant",
    [HINT_KIND] = "type|kind|action|verb|event|category|类型",
    [HINT_OWN_STATE] = "(?<![a-z])(un)?(read|seen|viewed|sent|dismissed|delivered|content|body|"
                       "message|msg|subject|payload)(?![a-z])|^is(read|seen)$|已读|内容",
    [HINT_EVENTS] = "notif|notice|inbox|message|(?<![a-z])(msg|feed|events?)(?![a-z])|activit|"
                    "timeline|通知|消息",
    [HINT_BADGE] = "unread|unseen|badge|yesterday|snapshot|score|karma|points|未读|昨|"
                   "(?<![a-z])(new|ever|lifetime|peak|max|highest|next|seq(uence)?|seen|notified|"
                   "pending|last|prev(ious)?|old|(dai|week|month)ly)(?![a-z])",
    [HINT_FEED] = "feeds?(?![a-z])|timeline|follow(ing)?_?group|时间线|关注分组",
    [HINT_CACHE] =
        "cache|page|缓存|(profile|account|user|member|card|info|detail)s?[\\W_]*(\\{id\\})?\\W*$",
    [HINT_SESSION] = "sess|token|auth(?!or)|log_?in|online|(?<![a-z])lock|draft|secret|登录|"
                     "limit|cooldown|throttl|dedup|idempot|reward|bonus|paid|quota|claim|notif|(?<!"
                     "[a-z])sent(?![a-z])",
    [HINT_OPT_IN] = "push|alert|remind|mail|digest|newsletter|bell(?![a-z])|notif|提醒|推送",
    [HINT_SECRET] = "session|token|secret|csrf",
    [HINT_BITS] = "flag|mask|bits|option|setting|attr",
};

bool hint_in(const char *name, Hint hint)
{
    return name && g_regex_match_simple(PATTERNS[hint], name, G_REGEX_CASELESS, 0);
}
