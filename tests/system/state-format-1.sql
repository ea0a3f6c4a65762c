-- A state database of format 1, after one repair. Every later release must read it.
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE batch (id INTEGER PRIMARY KEY, run INTEGER NOT NULL, target TEXT NOT NULL,  layout BLOB NOT NULL, changes BLOB NOT NULL, images BLOB NOT NULL);
INSERT INTO "batch" VALUES(1,1,'friend',X'0369640B6D795F757365725F69640F667269656E645F757365725F69640772656D61726B0670686F746F077765696768740673696E6365',X'023102320001023202310001032D3302340100',X'00010001003301310237032D33023407C3A9F09F98800300FF14302E31303030303030303134393031313631320B31363030303030303030');
INSERT INTO "batch" VALUES(2,1,'friends',X'00',X'023102320001023202310001032D3302340100',X'00010001EEC1D72F110A667269656E643A2D33023404322E35');
INSERT INTO "batch" VALUES(3,1,'mutual',X'0369640B6D795F757365725F69640F666F6C6C6F775F757365725F69640A69735F6D757475616C',X'023102320001023202310001',X'000B04090231023102320230000B04090232023202310230');
INSERT INTO "batch" VALUES(4,1,'fans',X'0369640566616E73',X'02310009010232000001',X'000701050231023900060104023200');
CREATE TABLE outcome (batch INTEGER PRIMARY KEY, settled INTEGER NOT NULL,  fates BLOB NOT NULL);
INSERT INTO "outcome" VALUES(1,1,X'0200FEE7FD93EBF0B5EE290200B58995C7F1E19DA6310200A5C688A1C89CA7F9CB01');
INSERT INTO "outcome" VALUES(2,1,X'0200B9CDEBA19B93BFDACF010200A5F890BBA383A6FFA0010201A5C688A1C89CA7F9CB01');
INSERT INTO "outcome" VALUES(3,1,X'0200B6B0F9DFEFA6DAD508020083F8D9A1F6FBDED3CF01');
INSERT INTO "outcome" VALUES(4,1,X'0200CFAC929FECA6B482020200DEBBF1F7EB86CDADF901');
CREATE TABLE retry (target TEXT NOT NULL, pair BLOB NOT NULL, attempts INTEGER NOT NULL,  due INTEGER NOT NULL, run INTEGER NOT NULL, PRIMARY KEY (target, pair)) WITHOUT ROWID;
CREATE TABLE run (id INTEGER PRIMARY KEY AUTOINCREMENT, started INTEGER NOT NULL,  open INTEGER NOT NULL, id_kind INTEGER NOT NULL, report TEXT NOT NULL, database TEXT,  config TEXT);
INSERT INTO "run" VALUES(1,1798896505,0,0,'{"run":1,"outcome":"repaired","kind":"repair","trigger":"command","started":1798896505,"seconds":0.113,"full":true,"follow_rows":2,"self_follows":0,"duplicate_follows":0,"null_follows":0,"targets":{"friend":{"checked":1,"missing":2,"extra":1,"fixed":3,"left":0,"strangers":0},"friends":{"checked":1,"missing":2,"extra":1,"fixed":3,"left":0,"strangers":0},"mutual":{"checked":0,"missing":2,"extra":0,"fixed":2,"left":0,"strangers":0},"fans":{"checked":2,"missing":1,"extra":1,"fixed":2,"left":0,"strangers":0}},"phases":{"start":0.009,"load":0.002,"scan":0.001,"guard":0.0,"converge":0.101},"notes":[],"exit":0}','app1','[follow]
table = "follow"
from = "my_user_id"
to = "follow_user_id"
[table friend]
table = "friend"
holds = friends
owner = "my_user_id"
member = "friend_user_id"
rows = both
cascade = no
snowflake_epoch = 1288834974657
[cache friends]
holds = friends
key = "friend:{id}"
mode = mirror
db = 0
type = zset
score = id
key_format = plain
member_format = plain
ttl = 0ms
[flag mutual]
column = "is_mutual"
yes = 1
no = 0
[counter fans]
table = "user"
holds = followers
owner = "id"
column = "fans"
');
CREATE TABLE setting (name TEXT PRIMARY KEY, value TEXT NOT NULL);
INSERT INTO "setting" VALUES('last_run','{"run":1,"outcome":"repaired","kind":"repair","trigger":"command","started":1798896505,"seconds":0.113,"full":true,"follow_rows":2,"self_follows":0,"duplicate_follows":0,"null_follows":0,"targets":{"friend":{"checked":1,"missing":2,"extra":1,"fixed":3,"left":0,"strangers":0},"friends":{"checked":1,"missing":2,"extra":1,"fixed":3,"left":0,"strangers":0},"mutual":{"checked":0,"missing":2,"extra":0,"fixed":2,"left":0,"strangers":0},"fans":{"checked":2,"missing":1,"extra":1,"fixed":2,"left":0,"strangers":0}},"phases":{"start":0.009,"load":0.002,"scan":0.001,"guard":0.0,"converge":0.101},"notes":[],"exit":0}');
INSERT INTO "setting" VALUES('last_full_run','{"run":1,"outcome":"repaired","kind":"repair","trigger":"command","started":1798896505,"seconds":0.113,"full":true,"follow_rows":2,"self_follows":0,"duplicate_follows":0,"null_follows":0,"targets":{"friend":{"checked":1,"missing":2,"extra":1,"fixed":3,"left":0,"strangers":0},"friends":{"checked":1,"missing":2,"extra":1,"fixed":3,"left":0,"strangers":0},"mutual":{"checked":0,"missing":2,"extra":0,"fixed":2,"left":0,"strangers":0},"fans":{"checked":2,"missing":1,"extra":1,"fixed":2,"left":0,"strangers":0}},"phases":{"start":0.009,"load":0.002,"scan":0.001,"guard":0.0,"converge":0.101},"notes":[],"exit":0}');
INSERT INTO "setting" VALUES('last_success','{"run":1,"outcome":"repaired","kind":"repair","trigger":"command","started":1798896505,"seconds":0.113,"full":true,"follow_rows":2,"self_follows":0,"duplicate_follows":0,"null_follows":0,"targets":{"friend":{"checked":1,"missing":2,"extra":1,"fixed":3,"left":0,"strangers":0},"friends":{"checked":1,"missing":2,"extra":1,"fixed":3,"left":0,"strangers":0},"mutual":{"checked":0,"missing":2,"extra":0,"fixed":2,"left":0,"strangers":0},"fans":{"checked":2,"missing":1,"extra":1,"fixed":2,"left":0,"strangers":0}},"phases":{"start":0.009,"load":0.002,"scan":0.001,"guard":0.0,"converge":0.101},"notes":[],"exit":0}');
CREATE INDEX run_open ON run (id) WHERE open;
CREATE INDEX run_started ON run (started);
CREATE INDEX batch_run ON batch (run);
CREATE INDEX retry_due ON retry (due);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('run',1);
COMMIT;
